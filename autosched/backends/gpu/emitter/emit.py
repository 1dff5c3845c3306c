"""A loop program as C text. Only the prelude before it says whether that is CUDA or OpenCL."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from autosched.backends.gpu.emitter import indices
from autosched.backends.gpu.emitter.indices import Index
from autosched.backends.gpu.emitter.values import Context, Values
from autosched.backends.gpu.emitter.writer import Value, Writer, c_type, constant, is_narrow
from autosched.backends.gpu.lowering.program import (
    FAILED,
    GLOBAL,
    REGISTERS,
    SHARED,
    STACK,
    TABLE,
    Assign,
    Barrier,
    For,
    GpuKernel,
    GpuProgram,
    If,
    Let,
    Statement,
    While,
    assignments,
)
from autosched.runtime.module import MOST_CHUNKS
from autosched.target.dots import DOTS
from autosched.te import dim, ir

_HERE = Path(__file__).parent
_PREFIXES = {GLOBAL: "g", SHARED: "s", REGISTERS: "r", STACK: "m", TABLE: "t"}


def kernel_symbol(number: int) -> str:
    return f"autosched_kernel_{number}"


def parameters(program: GpuProgram, kernel: GpuKernel) -> list[str]:
    """The arrays that it takes after the flag."""
    return [name for name in kernel.arrays if program.arrays[name].space == GLOBAL and name != FAILED]


def emit(program: GpuProgram, language: str, alignments: Mapping[str, int]) -> str:
    """`alignments` has the bytes that an argument's address is a multiple of, where those are less than a vector."""
    used = dict.fromkeys([FAILED, *(name for kernel in program.kernels for name in kernel.arrays)])
    names = {name: f"{_PREFIXES[program.arrays[name].space]}{n}" for n, name in enumerate(used)}
    parts = [(_HERE / f"{language}.h").read_text(), (_HERE / "common.h").read_text()]
    instructions = {each.instruction for kernel in program.kernels for each in assignments(kernel.body)}
    for dot in (DOTS[name] for name in sorted(instructions) if name):
        kind = 'f32, "f"' if dot.operands[0].endswith("float16") else 'i32, "r"'
        parts.append(f'MMA({dot.name}, {kind}, "{dot.forms[0].intrinsic}")\n')
    for table in (program.arrays[name].buffer for name in used if program.arrays[name].space == TABLE):
        entries = ", ".join(constant(each, table.dtype).text for each in table.values)
        parts.append(f"TABLE {c_type(table.dtype)} {names[table.name]}[] = {{{entries}}};\n")
    for number, kernel in enumerate(program.kernels):
        symbols = {
            each.name: Value(f"n{n}", ir.INDEX, range=(each.least, each.most)) for n, each in enumerate(program.symbols)
        }
        parts.append(
            _kernel(number, program, kernel, Context(Writer(), program.arrays, names, alignments, symbols, {}))
        )
    return "\n".join(parts)


def _kernel(number: int, program: GpuProgram, kernel: GpuKernel, context: Context) -> str:
    writer, declared, written = context.writer, [], {FAILED, *kernel.writes}
    for name in (FAILED, *parameters(program, kernel)):
        array, own = program.arrays[name], context.names[name]
        kind = "const " * (name not in written) + c_type(array.buffer.dtype)
        declared.append(f"BUFFER({kind}, {own})")
        writer.line(f"POINTER({kind}, {own}, {indices.text_of(writer, Values(context).size(array.offset))});")
    for array in (program.arrays[name] for name in kernel.writes if program.arrays[name].space != GLOBAL):
        kind, own, size = c_type(array.buffer.dtype), context.names[array.buffer.name], array.buffer.span
        plain = f"{'volatile ' * (array.space == STACK)}{kind} {own}[{size}];"
        writer.line(f"SHARED({kind}, {own}, {size});" if array.space == SHARED else plain)
    for axis, text in ((kernel.block, "BLOCK"), (kernel.thread, "THREAD")):
        within = 0, min(dim.interval(axis.extent)[1], MOST_CHUNKS) - 1
        context.variables[axis] = Index.of(writer.let(text, ir.INDEX, within=within))
    _statements(kernel.body, context)
    declared += [f"i64 {each}" for each in context.symbols.values()]
    head = f"KERNEL({kernel.thread.extent}) {kernel_symbol(number)}({', '.join(declared)}) {{"
    return "\n".join([head, *filter(None, map(str, writer.lines)), "}\n"])


def _statements(body: Sequence[Statement], context: Context) -> None:
    writer = context.writer
    for statement in body:
        values = Values(context)
        match statement:
            case Assign():
                values.assign(statement)
            case Let(var, value):
                whole = values.alone(value)
                context.variables[var] = Index.of(values.bounded(whole, (0, dim.interval(var.extent)[1] - 1)))
            case For(var, inner, bounds):
                most, (start, stop) = (
                    dim.interval(var.extent)[1],
                    map(values.alone, bounds or map(ir.index, (0, var.extent))),
                )
                counter = Value(writer.name("k"), ir.INDEX, range=(0, most - 1))
                context.variables[var], kind = Index.of(counter), "int" if is_narrow((0, most)) else "i64"
                writer.line("#pragma unroll 1")
                with writer.block(f"for ({kind} {counter} = {start}; {counter} < {stop}; ++{counter})"):
                    _statements(inner, context)
            case While(test, inner):
                with writer.block("for (;;)"):
                    writer.line(f"if (!{values.alone(test)}) break;")
                    _statements(inner, context)
            case If(test, inner):
                with writer.block(f"if ({values.alone(test)})"):
                    _statements(inner, context)
            case Barrier():
                writer.line("BARRIER();")
