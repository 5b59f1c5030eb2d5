"""The records in an automaton's memory and a vocabulary's tables, as offsets from an address."""


class Full(Exception):
    """The memory has to grow. Nothing is half written, so the call can then be made again."""


class Wanted(Exception):
    """The lazy instruction at `m[WANTED]` has to be built. The call can then be made again."""


# Both arrays start with a header. Records are laid from there up to LIMIT and are never freed.
# Above LIMIT lie scratch regions of REGION cells each, which no call expects to be cleared.
TOP, LIMIT, REGION = 0, 1, 2
BUCKETS, ITEMS, STACK, DOUBTS = 3, 4, 5, 6  # the regions' addresses; ITEMS spans several

# The rest of an automaton's header.
TABLE, TABLE_SIZE, TABLE_USED = 7, 8, 9  # the hash table of interned records
WANTED = 10
ITEM_END, STACK_END, DOUBT_END = 11, 12, 13
ENDS = 14  # a list of the end tokens, after its length
WORK = 15  # the trie nodes that the current mask has visited
FOUND = 16  # the flags of the state being built
HEADER = 24

# Instructions, and the cells that follow each opcode.
RETURN = 0
WORDS = 1  # next, escaped, count, each word's length, then all their code points
CHAR = 2  # next, escaped, class, and the counters between which it acts alike (see states.twin)
RECALL = 3  # meanwhile
SPLIT = 4  # count, targets
JUMP = 5  # next
COUNT = 6  # next, low, high, cap: passes if low <= counter <= high, and adds one up to the cap
CALL = 7  # next, entry, and where to go instead if the callee matched nothing (or 0)
EXCEPT = 8  # body, veto
DOUBT = 9
LAZY = 10  # one spare cell, so that it can become a JUMP
NEXT, ESCAPED, OPERAND, ALIKE_FROM, ALIKE_TO = 1, 2, 3, 4, 5
THE_RETURN = HEADER  # the one RETURN, which starts every program
LAST = 1 << 24  # set on the last code point of a word

# A class of characters. The cells before SIZE are filled in on first use.
READY, WIDE, HIGH, STARTS, SIZE, BOUNDS = 0, 1, 2, 3, 11, 12  # STARTS: a bitmap of first bytes
ALL_HIGH = 1  # HIGH is this, 0 if the class is all ASCII, or else the class's own address

# A thread is a row of four cells.
ROW = 4
PC = 0
REG = 1  # a counter; in WORDS, the address of the next code point
FRAME = 2  # where a RETURN leads; 0 ends the text
PART = 3  # the VETO bit, and how much of a character has been read
VETO = 1

# A frame is the rows (member, call, counter, parent) that have one member number. Rules that call
# each other at one position share a record, and there a parent -1 - n means member n.
MEMBER, CALLER, COUNTER, PARENT = 0, 1, 2, 3

# An interned record's key starts with its tag and its length.
FRAME_TAG, STATE_TAG, SEEDS_TAG, RUN_TAG, SLICE_TAG = -1, -2, -3, -4, -5

# A state is a set of threads.
LIVE = 0  # a bitmap of the bytes that it can take, then the count of ones before each word
RANKS, BITMAP = 8, 16
MOVES = 16  # the next state for each live byte, or 0 until known
MASK = 17  # its mask, if that is cached
DOUBTED = 18  # a list of the tokens that its mask leaves in doubt, after its length, or 0
VISITED = 19
LINK_RUN, LINK_NEXT, LINK_AFTER, LINK_EVEN = 20, 21, 22, 23  # see runs.link
ROOM, TWIN = 24, 25  # see states.twin
RUN_MASK = 26  # the mask of its run, or minus how often that has been painted
KEY, KEY_LENGTH, FLAGS, THREADS = 27, 28, 29, 30
ACCEPTING, RECALLING, DOUBTFUL, VETOING, HAS_WIDE = 1, 2, 4, 8, 16

# A trie node. Its children are adjacent; more than FEW of them follow a bitmap like a state's.
NODE = 7
LABEL = 0  # the byte that leads here, plus 256 times the number of children
CHILD = 1
TOKEN = 2  # one token that ends here, or -1
OWN, BELOW, BEYOND = 3, 4, 5  # a token list: those that end here, then those further down
DEPTH = 6  # the most bytes that a token has beyond this node
FEW = 4

# The rest of a vocabulary's header. A table of masks holds their addresses.
TOKENS, MASK_WORDS = 7, 8
SPELLINGS = 9  # for each token, the address of its bytes, which end in -1
TRIE, QUOTED_TRIE = 10, 11  # of all tokens, and of those with a double quote
HEAVY = 12  # a list of the root's children that have many tokens below them
TEXTUAL = 13  # the mask of tokens that are UTF-8, but for an unfinished last character
FIRST, SECOND, LATER = 14, 15, 16  # tables by byte, all from 128 up as one: tokens with it there
SHORT, HORIZON = 17, 18  # a table by n <= HORIZON: tokens of at most n characters
PIECES = 19  # a list of rows (low, high, first, end): tokens with that non-ASCII character
PLAIN, PLAIN_SLICES = 20, 21  # the run of a JSON string, and its slices: uneven, then even

# A run is a set of characters that a state takes several of in a row.
RUN_ASCII, RUN_HIGH, RUN_LENGTH = 2, 6, 7

# A slice: the tokens that stay within a run, and a trie of those that leave it on the way.
SLICE_PURE, SLICE_TRIE, SLICE_KEY = 0, 1, 2
SLICE_NODE, SLICE_RUN, SLICE_EVEN, SLICE_EXITS, SLICE_END = 4, 5, 6, 7, 12
