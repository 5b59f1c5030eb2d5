"""From the threads that have just read a byte, to all the threads that can read the next.

This is Earley's prediction and completion on a graph-structured stack. All calls of one rule at
one position share a frame, which is what makes left recursion and ambiguity finite.

The work list lies in the ITEMS region. An item is a thread and four more cells. A frame opened at
this position is an item too, and threads name it by its negated address until it is interned.
"""

from __future__ import annotations

from workbench.engine.jit import Cells, kernel
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.memory import intern, put_row, reserve, sort_rows

ITEM = 8
CHAIN, BUCKET = 4, 5
CALLERS = 6  # of a frame, its last call; of a call, the one before it
INTERNED = 7  # of a frame, its final address, or -1 - its member number on the way there
OPENED = -1  # the REG of a frame's item
RETURNED = L.PART  # set in a frame's item once its rule has matched the empty text
BUCKET_SHARE = 16


@kernel
def append(m: Cells, pc: int, reg: int, frame: int, part: int) -> int:
    item = m[L.ITEM_END]
    if item + ITEM > m[L.STACK]:
        raise L.Full
    m[L.ITEM_END] = item + ITEM
    put_row(m, item, pc, reg, frame, part)
    put_row(m, item + L.ROW, 0, -1, 0, 0)
    return item


@kernel
def find(m: Cells, pc: int, reg: int, frame: int, part: int) -> int:
    """The item with this instruction, counter and frame, appended if it is new.

    PART is not compared, so a veto that reaches the RETURN first stands in its thread's way.
    """
    code = (pc * 40503 + reg * 9973 + frame * 31337) >> 2
    bucket = m[L.BUCKETS] + (code & (m[L.REGION] // BUCKET_SHARE - 1))
    head = m[bucket]
    # Buckets are never cleared. A head counts only if it is a current item that points back.
    current = m[L.ITEMS] <= head < m[L.ITEM_END] and (head - m[L.ITEMS]) & (ITEM - 1) == 0
    if not current or m[head + BUCKET] != bucket:
        head = 0
    item = head
    while item != 0:
        if m[item] == pc and m[item + L.REG] == reg and m[item + L.FRAME] == frame:
            return item
        item = m[item + CHAIN]
    item = append(m, pc, reg, frame, part)
    m[item + CHAIN], m[item + BUCKET] = head, bucket
    m[bucket] = item
    return item


@kernel
def add(m: Cells, pc: int, reg: int, frame: int, part: int) -> None:
    if m[pc] == L.CHAR or (
        m[pc] == L.WORDS and reg != 0
    ):  # it adds no more items, and repeats go when the state is sorted
        append(m, pc, reg, frame, part)
    else:
        find(m, pc, reg, frame, part)


@kernel
def expand(m: Cells, item: int, hopeful: int) -> None:
    """Follow every item from `item` on. A `hopeful` closure looks past recalls."""
    while item < m[L.ITEM_END]:
        pc, reg, frame, part = m[item], m[item + L.REG], m[item + L.FRAME], m[item + L.PART]
        op = m[pc]
        if reg == OPENED or op == L.CHAR:
            pass
        elif op == L.WORDS:
            if reg == 0:
                start_words(m, pc, frame, part)
        elif op == L.SPLIT:
            for target in range(pc + 2, pc + 2 + m[pc + 1]):
                add(m, m[target], reg, frame, part)
        elif op == L.CALL:
            call(m, item)
        elif op == L.RETURN:
            if not part & L.VETO:
                leave(m, frame)
        elif op == L.COUNT:
            if m[pc + 2] <= reg <= m[pc + 3]:
                add(m, m[pc + L.NEXT], min(reg + 1, m[pc + 4]), frame, part)
        elif op == L.JUMP:
            add(m, m[pc + L.NEXT], reg, frame, part)
        elif op == L.EXCEPT:
            add(m, m[pc + 1], 0, frame, 0)
            add(m, m[pc + 2], 0, frame, L.VETO)
        elif op == L.RECALL:
            m[L.FOUND] |= L.RECALLING
            if hopeful:
                add(m, m[pc + L.NEXT], 0, frame, 0)
        elif op == L.DOUBT:
            m[L.FOUND] |= L.DOUBTFUL
        else:
            m[L.WANTED] = pc
            raise L.Wanted
        item += ITEM


@kernel
def start_words(m: Cells, pc: int, frame: int, part: int) -> None:
    lengths = pc + L.OPERAND + 1
    at = lengths + m[pc + L.OPERAND]
    for length in range(lengths, at):
        if m[length] == 0:
            add(m, m[pc + L.NEXT], 0, frame, part)
        else:
            append(m, pc, at, frame, part)
            at += m[length]
            m[at - 1] |= L.LAST


@kernel
def call(m: Cells, item: int) -> None:
    entry = m[m[item] + 2]
    opened = find(m, entry, OPENED, 0, 0)
    if m[opened + CALLERS] == 0:
        add(m, entry, 0, -opened, 0)
    m[item + CALLERS] = m[opened + CALLERS]
    m[opened + CALLERS] = item
    if m[opened + RETURNED]:
        resume_after_nothing(m, item)


@kernel
def resume_after_nothing(m: Cells, caller: int) -> None:
    pc, frame = m[caller], m[caller + L.FRAME]
    if m[pc + 3] != 0:  # Empty rounds can fill any count, so a counted loop may simply end.
        add(m, m[pc + 3], 0, frame, 0)
    else:
        add(m, m[pc + L.NEXT], m[caller + L.REG], frame, 0)


@kernel
def leave(m: Cells, frame: int) -> None:
    if frame == 0:
        m[L.FOUND] |= L.ACCEPTING
    elif frame < 0:
        m[RETURNED - frame] = 1
        caller = m[CALLERS - frame]
        while caller != 0:
            resume_after_nothing(m, caller)
            caller = m[caller + CALLERS]
    else:
        row = frame
        while m[row] == m[frame]:
            add(m, m[m[row + L.CALLER] + L.NEXT], m[row + L.COUNTER], parent_of(m, row), 0)
            row += L.ROW


@kernel
def parent_of(m: Cells, row: int) -> int:
    parent = m[row + L.PARENT]
    return parent if parent >= 0 else member_frame(m, row, -1 - parent)


@kernel
def member_frame(m: Cells, row: int, member: int) -> int:
    """The first row of `member`, in the record that holds `row`."""
    while m[row] < member:
        row += L.ROW
    while m[row - L.ROW] >= member:
        row -= L.ROW
    return row


@kernel
def intern_frames(m: Cells, opened: int) -> None:
    """Intern a new frame, in one record with the new frames that it returns to."""
    key = reserve(m, m[L.ITEM_END] - m[L.ITEMS] + 2 * L.ROW)
    end = key + L.ROW
    m[opened + INTERNED], m[opened + CHAIN] = -1, 0  # CHAIN now queues the members
    member = last = opened
    while member != 0:
        caller = m[member + CALLERS]
        while caller != 0:
            parent = m[caller + L.FRAME]
            if parent < 0:
                if m[INTERNED - parent] == 0:
                    m[INTERNED - parent], m[CHAIN - parent] = m[last + INTERNED] - 1, 0
                    m[last + CHAIN] = -parent
                    last = -parent
                parent = m[INTERNED - parent]
            put_row(m, end, -1 - m[member + INTERNED], m[caller], m[caller + L.REG], parent)
            end += L.ROW
            caller = m[caller + CALLERS]
        member = m[member + CHAIN]
    end = sort_rows(m, key + L.ROW, end)
    m[end] = 0x7FFFFFFF
    put_row(m, key, L.FRAME_TAG, end + 1 - key, 0, 0)
    row = intern(m, key) + L.ROW
    member = opened
    while member != 0:
        row = member_frame(m, row, -1 - m[member + INTERNED])
        m[member + INTERNED] = row
        member = m[member + CHAIN]
