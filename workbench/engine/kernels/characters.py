"""Reading one character byte by byte, as UTF-8 or as a JSON string spells it.

The bytes read so far leave an interval of code points, and a thread lives while its set meets
that interval. So no set is ever expanded into byte sequences, and no character is left half
written with no way to finish it.
"""

from __future__ import annotations

import numpy as np

from workbench.engine.jit import Cells, kernel, lowest, popcount
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.memory import set_bit

# A thread's PART holds: the veto bit, a phase, SURE, and the lowest code point still possible.
PHASE_SHIFT, PHASE_BITS, BASE_SHIFT = 1, 15, 6
SURE = 32  # every way to finish is in the set, so the base is dropped and states merge
MORE1, MORE2, MORE3 = 1, 2, 3  # UTF-8 bytes to go
HEX1, HEX4 = 4, 7  # digits to go in \uXXXX
BACKSLASH = 8
LOW1, LOW2, LOW3, LOW_D, LOW_U, LOW_BACKSLASH = 9, 10, 11, 12, 13, 14  # the second of a pair

DONE, DEAD = -1, -2
NONE, SOME, EVERY = 0, 1, 2

_SHORT_ESCAPES = dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True))
ESCAPE_VALUES = np.array([_SHORT_ESCAPES.get(byte, -1) for byte in range(256)])
HEX_VALUES = np.array(["0123456789abcdef".find(chr(byte).lower()) for byte in range(256)])
ESCAPE_BYTES = np.array(list(b'"\\/nrtubfacdeABCDEF0123456789'))


@kernel
def class_overlap(m: Cells, chars: int, low: int, high: int) -> int:
    """Whether a class holds NONE, SOME or EVERY one of the code points from `low` to `high`."""
    size = m[chars + L.SIZE]
    left, right = 0, size
    while left < right:
        middle = (left + right) >> 1
        if m[chars + L.BOUNDS + middle] <= low:
            left = middle + 1
        else:
            right = middle
    if left < size and m[chars + L.BOUNDS + left] <= high:
        return SOME
    return EVERY if left & 1 else NONE


@kernel
def overlap(m: Cells, pc: int, reg: int, low: int, high: int) -> int:
    if m[pc] == L.CHAR:
        return class_overlap(m, m[pc + L.OPERAND], low, high)
    return SOME if low <= m[reg] & (L.LAST - 1) <= high else NONE


@kernel
def narrowed(m: Cells, pc: int, reg: int, part: int, phase: int, base: int, size: int) -> int:
    """The part for a character now known to lie among `size` code points from `base`."""
    found = EVERY
    if not part & SURE:
        # An overlong UTF-8 form would spell a code point below its length's floor.
        floor = 0x800 if phase == MORE2 else 0x10000 if phase == MORE3 else 0
        found = overlap(m, pc, reg, max(base, floor), base + size - 1)
        if base < floor:
            found = min(found, SOME)
        if found == NONE and HEX1 <= phase <= HEX4 and base < 0xDC00 and base + size > 0xD800:
            first, end = max(base, 0xD800) - 0xD800, min(base + size, 0xDC00) - 0xD800
            found = min(SOME, overlap(m, pc, reg, 0x10000 + (first << 10), 0xFFFF + (end << 10)))
    if found == NONE:
        return DEAD
    if phase == 0:
        return DONE
    return part & L.VETO | phase << PHASE_SHIFT | (SURE if found == EVERY else base << BASE_SHIFT)


@kernel
def read(m: Cells, pc: int, reg: int, part: int, byte: int) -> int:
    """A thread's part after `byte`: DEAD, DONE if that ends its character, or a new part."""
    phase, base = part >> PHASE_SHIFT & PHASE_BITS, part >> BASE_SHIFT
    if phase == 0:
        if byte >= 0x80:
            if not 0xC2 <= byte <= 0xF4:
                return DEAD
            more = MORE1 if byte < 0xE0 else MORE2 if byte < 0xF0 else MORE3
            base = (byte & 0x3F >> more) << 6 * more
            return narrowed(m, pc, reg, part, more, base, 1 << 6 * more)
        if m[pc + L.ESCAPED] and (byte < 0x20 or byte == 0x22 or byte == 0x5C):
            return part | BACKSLASH << PHASE_SHIFT if byte == 0x5C else DEAD
        return narrowed(m, pc, reg, part, 0, byte, 1)
    if phase <= MORE3:
        size = 1 << 6 * (phase - 1)
        base += (byte - 0x80) * size
        overlong = (
            not part & SURE and phase > MORE1 and base < (0x800 if phase == MORE2 else 1 << 16)
        )
        if byte >> 6 != 2 or overlong:
            return DEAD
        return narrowed(m, pc, reg, part, phase - 1, base, size)
    return read_escape(m, pc, reg, part, byte)


@kernel
def read_escape(m: Cells, pc: int, reg: int, part: int, byte: int) -> int:
    phase, base = part >> PHASE_SHIFT & PHASE_BITS, part >> BASE_SHIFT
    if phase == BACKSLASH:
        if byte == 0x75:
            return narrowed(m, pc, reg, part, HEX4, 0, 0x10000)
        value = int(ESCAPE_VALUES[byte])
        return DEAD if value < 0 else narrowed(m, pc, reg, part, 0, value, 1)
    digit = int(HEX_VALUES[byte])
    if phase >= LOW_D:
        fits = digit == 0xD if phase == LOW_D else byte == (0x75 if phase == LOW_U else 0x5C)
        return part - (1 << PHASE_SHIFT) if fits else DEAD
    if phase == LOW3:
        digit -= 0xC
    if digit < 0:
        return DEAD
    last = LOW1 if phase >= LOW1 else HEX1
    size = 1 << 4 * (phase - last)
    base += digit * size
    if phase == HEX1 and 0xD800 <= base < 0xDC00:
        return narrowed(m, pc, reg, part, LOW_BACKSLASH, 0x10000 + (base - 0xD800 << 10), 0x400)
    return narrowed(m, pc, reg, part, 0 if phase == last else phase - 1, base, size)


LETTER_BITS = 0x07FFFFFE  # where the letters lie in each of the upper two words of an ASCII bitmap


@kernel
def letters(upper: int, lower: int) -> int:
    """The number of letters in those two words."""
    return popcount(upper & LETTER_BITS) + popcount(lower & LETTER_BITS)


@kernel
def one_letter(upper: int, lower: int) -> int:
    """The byte of one of the letters in those two words."""
    if lower & LETTER_BITS:
        return 96 + lowest(lower & LETTER_BITS)
    return 64 + lowest(upper & LETTER_BITS)


WIDE_LETTERS = 16  # with this many, a class admits thousands of tokens


@kernel
def prepare_class(m: Cells, pc: int) -> None:
    chars = m[pc + L.OPERAND]
    starts, end = chars + L.STARTS, chars + L.BOUNDS + m[chars + L.SIZE]
    for bound in range(chars + L.BOUNDS, end, 2):
        if m[bound] >= 0x80:
            break
        for byte in range(m[bound], min(m[bound + 1], 0x80)):
            set_bit(m, starts, byte)
    if m[pc + L.ESCAPED]:
        m[starts] = 0
        m[starts + 1] &= ~4  # the quote
        set_bit(m, starts, 0x5C)
    if m[end - 1] > 0x80:
        for byte in range(0xC2, 0xF5):
            if read(m, pc, 0, 0, byte) != DEAD:
                set_bit(m, starts, byte)
        below, above = (
            class_overlap(m, chars, 0x80, 0xD7FF),
            class_overlap(m, chars, 0xE000, 0x10FFFF),
        )
        m[chars + L.HIGH] = L.ALL_HIGH if below == above == EVERY else chars
    m[chars + L.WIDE] = int(letters(m[starts + 2], m[starts + 3]) >= WIDE_LETTERS)
    m[chars + L.READY] = 1


@kernel
def first_byte(code: int) -> int:
    if code < 0x80:
        return code
    if code < 0x800:
        return 0xC0 | code >> 6
    return 0xE0 | code >> 12 if code < 0x10000 else 0xF0 | code >> 18


@kernel
def add_live_bytes(m: Cells, bitmap: int, pc: int, reg: int, part: int) -> None:
    """Add exactly the bytes that a thread can take."""
    if part > L.VETO:
        add_unfinished_bytes(m, bitmap, pc, reg, part)
    elif m[pc] == L.CHAR:
        chars = m[pc + L.OPERAND]
        if not m[chars + L.READY]:
            prepare_class(m, pc)
        for word in range(8):
            m[bitmap + word] |= m[chars + L.STARTS + word]
    elif m[pc] == L.WORDS:
        code = m[reg] & (L.LAST - 1)
        if m[pc + L.ESCAPED]:
            set_bit(m, bitmap, 0x5C)
        if not m[pc + L.ESCAPED] or (code >= 0x20 and code != 0x22):
            set_bit(m, bitmap, first_byte(code))


@kernel
def add_unfinished_bytes(m: Cells, bitmap: int, pc: int, reg: int, part: int) -> None:
    in_utf8 = part >> PHASE_SHIFT & PHASE_BITS <= MORE3
    for i in range(64 if in_utf8 else len(ESCAPE_BYTES)):
        byte = 0x80 + i if in_utf8 else int(ESCAPE_BYTES[i])
        if read(m, pc, reg, part, byte) != DEAD:
            set_bit(m, bitmap, byte)
