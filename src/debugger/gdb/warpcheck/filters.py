"""Compiles breakpoint conditions, so that the engine can evaluate them.

gdb's own compiler knows no floating point, enumerations or bool, and takes a reference for its address, so it is asked
only where variables are. A part that we cannot compile is left out where that lets more threads pass, never fewer. gdb
then evaluates those that do.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import gdb

from . import bytecode
from .bytecode import ADDRESS, CODES, Kind, Number, UnsupportedError, push

TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|0[xX]\w+|\.?\d(?:[eE][-+]|[\w.])*|[\w$]+(?:::\w+)*"""
    r"|->|<<|>>|[<>=!]=|&&|\|\||\+\+|--|\S"
)
LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"]
PRECEDENCE = {sign: level for level, signs in enumerate(LEVELS) for sign in signs.split()}
COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
CAST = re.compile(r"((un)?signed |char |short |int |long |float |double )+\)")
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)


class Lvalue(NamedTuple):
    address: bytes
    type: gdb.Type
    bits: range = range(0)  # of a bit-field


class Uncompiled(NamedTuple):
    """Stands for a part that could not be compiled. That is false wherever `bound` is."""

    bound: Number | None = None


Term = Number | Lvalue | Uncompiled


def address_of(name: str, address: int) -> bytes:
    line = gdb.find_pc_line(address)
    if not line.symtab:
        raise UnsupportedError
    # An error that reached Python while the program runs would make gdb stop waiting for it, so `-s` swallows it.
    thread = gdb.selected_thread()
    command = f"maintenance agent-eval -at '{line.symtab.filename}':{line.line}, &{name}"
    command = f"thread apply {thread.num} -s -q {command}" if thread else command
    listing = gdb.execute(command, to_string=True).partition(f"Scope: {address:#x}\n")[2].partition("Scope:")[0]
    rows = re.findall(r"^ *(\d+) +(\w+) *(-?\d*)$", listing, re.MULTILINE)
    if not rows or any(step not in CODES for _, step, _ in rows):
        raise UnsupportedError
    code = b""
    for (start, step, operand), (end, *_) in zip(rows, rows[1:], strict=False):
        size = int(end) - int(start) - 1
        code += CODES[step] + (int(operand or 0) % 256**size).to_bytes(size, "big")
    return code


def lvalue_at(address: bytes, of: gdb.Type) -> Lvalue:
    of = of.strip_typedefs()
    return lvalue_at(bytecode.fetch(address, ADDRESS), of.target()) if of.code in REFERENCES else Lvalue(address, of)


def load(term: Term) -> Number:
    if isinstance(term, Uncompiled):
        raise UnsupportedError
    if isinstance(term, Number):
        return term
    if term.type.code == gdb.TYPE_CODE_ARRAY:
        return Number(term.address, ADDRESS, term.type.target())
    kind = bytecode.kind_of(term.type)
    code = bytecode.fetch(term.address, kind)
    if term.bits:
        code += push(term.bits.start) + CODES["rsh_unsigned"] + bytecode.narrow(Kind(kind.family, len(term.bits)))
    return Number(code, kind, term.type.target() if term.type.code == gdb.TYPE_CODE_PTR else None)


def follow(term: Term) -> Lvalue:
    pointer = load(term)
    if pointer.target is None:
        raise UnsupportedError
    return lvalue_at(pointer.code, pointer.target)


def find_field(within: gdb.Type, name: str) -> tuple[gdb.Field, int] | None:
    """The field, and its offset in bits. Base classes and nameless members are searched last."""
    for field in sorted(within.fields(), key=lambda field: field.name != name):
        if getattr(field, "bitpos", None) is None:
            return None
        if field.name == name:
            return field, field.bitpos
        if (field.is_base_class or not field.name) and (found := find_field(field.type.strip_typedefs(), name)):
            return found[0], field.bitpos + found[1]
    return None


def member(term: Term, name: str) -> Lvalue:
    whole = term if isinstance(term, Lvalue) and term.type.code != gdb.TYPE_CODE_PTR else follow(term)
    found = whole.type.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION) and find_field(whole.type, name)
    if not found:
        raise UnsupportedError
    field, offset = found
    unit = 8 * field.type.sizeof if field.bitsize else 8
    bits = range(offset % unit, offset % unit + field.bitsize)
    if bits.stop > unit:
        raise UnsupportedError
    step = push((offset - bits.start) // 8) + CODES["add"] if offset >= unit else b""
    return lvalue_at(whole.address + step, field.type)._replace(bits=bits)


def unary(sign: str, term: Term) -> Term:
    if sign == "*":
        return follow(term)
    if sign == "&":
        if not isinstance(term, Lvalue):
            raise UnsupportedError
        return Number(term.address, ADDRESS, term.type)
    if sign == "!":
        return Number(bytecode.truth(load(term)) + CODES["log_not"])
    return bytecode.calculate("^" if sign == "~" else "*", load(term), Number(push(1 if sign == "+" else -1)))


def cast(name: str, term: Term) -> Term:
    kind = bytecode.kind_of(gdb.parse_and_eval(f"({name}) 0").type)
    return Number(bytecode.convert(load(term), kind), kind)


def element(array: Term, index: Term) -> Term:
    return follow(bytecode.calculate("+", load(array), load(index)))


def attempt(make: Callable[..., Term], *arguments: object) -> Term:
    try:
        return make(*arguments)
    except (UnsupportedError, gdb.error, OverflowError):
        return Uncompiled()


def bound_of(term: Term) -> Number | None:
    loaded = term if isinstance(term, Uncompiled) else attempt(load, term)
    return loaded.bound if isinstance(loaded, Uncompiled) else load(loaded)


def binary(sign: str, left: Term, right: Term) -> Term:
    if sign not in ("&&", "||"):
        return (bytecode.compare if sign in COMPARISONS else bytecode.calculate)(sign, load(left), load(right))
    first, second = bound_of(left), bound_of(right)
    if not first or not second:
        return Uncompiled((first or second) if sign == "&&" else None)
    both = bytecode.join(sign, first, second)
    return Uncompiled(both) if isinstance(left, Uncompiled) or isinstance(right, Uncompiled) else both


class Parser:
    def __init__(self, address: int, condition: str) -> None:
        self.address, self.tokens = address, TOKEN.findall(condition)

    def take(self, *wanted: str) -> str:
        return str(self.tokens.pop(0)) if self.tokens and (not wanted or self.tokens[0] in wanted) else ""

    def word(self, word: str) -> Term:
        if re.match(r"\.?\d|'\\?.'$|(true|false)$", word):
            return bytecode.constant(gdb.parse_and_eval(word))
        symbol, is_member = gdb.lookup_symbol(word, gdb.block_for_pc(self.address))
        if is_member:
            return member(self.word("this"), word)
        if not symbol:
            raise UnsupportedError
        if symbol.addr_class == gdb.SYMBOL_LOC_CONST:
            return bytecode.constant(symbol.value())
        return lvalue_at(address_of(word, self.address), symbol.type)

    def enclosed(self) -> Term:
        """Up to the closing bracket, or the end. Operators that we lack, such as `?`, bind least."""
        term = self.expression(0)
        while (token := self.take()) not in (")", "]", ""):
            term = Uncompiled()
            if token in ("(", "["):
                self.enclosed()
        return term

    def operand(self) -> Term:
        if sign := self.take(*"*&!~+-"):
            return attempt(unary, sign, self.operand())
        if self.take("("):
            if name := CAST.match(" ".join(self.tokens)):
                del self.tokens[: len(name[0].split())]
                return attempt(cast, name[0][:-1], self.operand())
            term = self.enclosed()
        else:
            term = Uncompiled() if self.tokens[:1] in ([")"], ["]"], []) else attempt(self.word, self.take())
        while sign := self.take(".", "->", "[", "("):
            if sign in (".", "->"):
                term = attempt(member, term, self.take())
            else:
                inner = self.enclosed()
                term = attempt(element, term, inner) if sign == "[" else Uncompiled()
        return term

    def expression(self, lowest: int) -> Term:
        term = self.operand()
        while self.tokens and PRECEDENCE.get(self.tokens[0], -1) >= lowest:
            sign = self.take()
            term = attempt(binary, sign, term, self.expression(PRECEDENCE[sign] + 1))
        return term


def filter_for(address: int, condition: str) -> bytes | None:
    """Code that holds at least wherever the condition does."""
    bound = bound_of(Parser(address, condition).enclosed())
    return bytecode.truth(bound) + CODES["end"] if bound else None
