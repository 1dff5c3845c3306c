"""The native function that Python calls with a kernel's arrays. `runtime/entry.py` has its purpose and its table."""

from collections.abc import Callable

from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import POINTER, Source, Value, const
from autosched.runtime import entry as words
from autosched.runtime.pool import AWAKE
from autosched.target import Hardware
from autosched.te.dtype import BOOL, INT32, INT64, DType

_ZERO, _ONE, _NO, _YES = const(0), const(1), const(False, BOOL), const(True, BOOL)
_NULL = Value("null", POINTER)


def entry_source(hardware: Hardware) -> str:
    source = Source(hardware)
    _Entry(source)
    return source.text()


class _Entry(Function):
    """`PyObject *enter(PyObject *table, PyObject **arrays, Py_ssize_t count)`"""

    def __init__(self, source: Source) -> None:
        super().__init__(source, words.ENTER, {"self": POINTER, "arrays": POINTER, "count": INT64})
        table, self._arrays, self._count = self.parameters
        self._table = self._field(table, words.DATA, POINTER)

        def check_and_run() -> list[Value]:
            counted = self._is(self._count, self._field(self._table, words.ARITY))
            fitting = self._and_then(counted, lambda: self._each(self._fits))
            valid = self._and_then(fitting, lambda: self._each(self._is_disjoint))
            self.branch(valid, self._run)
            return [self._python("PyBool_FromLong", self.convert("zext", valid, INT64))]

        self.returns(self.branch(self._wake(), check_and_run, lambda: [_NULL])[0])

    def _wake(self) -> Value:
        """Comes before the checks, as other threads may run meanwhile. False after an exception."""
        helpers = self.binary("sub", self._field(self._table, words.THREADS), _ONE)
        counter = self.advance(self._field(self._table, words.POOL, POINTER), const(AWAKE), INT64)
        awake = self.emit(f"load atomic i64, {counter} monotonic, align 8", INT64)

        def call() -> list[Value]:
            result = self._python("PyObject_CallNoArgs", self._field(self._table, words.WAKE, POINTER))
            self._python("Py_DecRef", result)
            return [self.binary("icmp ne", result, _NULL)]

        return self.branch(self.binary("icmp slt", awake, helpers), call, lambda: [_YES])[0]

    def _fits(self, number: Value) -> Value:
        array, row = self._argument(number)

        def has_type_and_rank() -> Value:
            code = self._field(self._field(array, words.DTYPE, POINTER), words.TYPE_CODE)
            flags, rank = (self._field(array, each, INT32) for each in (words.FLAGS, words.RANK))
            read_only = self._is(self.binary("and", flags, const(words.WRITEABLE, INT32)), const(0, INT32))
            code = self.binary("and", code, const(words.TYPE_CODE_MASK))
            same_type = self._is(code, self._field(row, words.ROW_TYPE_CODE))
            same_rank = self._is(rank, self._field(row, words.ROW_RANK, INT32))
            writable = self.binary("xor", self.all_of([read_only, self._is_output(row)]), _YES)
            return self.all_of([same_type, same_rank, writable])

        def has_layout(dim: Value) -> Value:
            layouts = self._field(row, words.ROW_LAYOUT, POINTER)
            wanted = self.advance(layouts, self.binary("add", dim, dim), INT64)
            extent, stride = (
                self._field(self._field(array, each, POINTER), dim) for each in (words.SHAPE, words.STRIDES)
            )
            stride_fits = self.binary("or", self._is(extent, _ONE), self._is(stride, self._field(wanted, 1)))
            return self.all_of([self._is(extent, self._field(wanted, 0)), stride_fits])

        is_array = self._is(self._field(array, words.TYPE), self._field(self._table, words.ARRAY_TYPE))
        rank = self._field(row, words.ROW_RANK)
        return self._and_then(self._and_then(is_array, has_type_and_rank), lambda: self._each(has_layout, rank))

    def _is_disjoint(self, number: Value) -> Value:
        """Puts the argument's address in its place, and says whether it is an input or overlaps no other argument."""
        row = self._argument(number)[1]
        start, end = self._byte_range(number)
        self.store(self._field(row, words.ROW_SLOT, POINTER), start)

        def disjoint_from(other: Value) -> Value:
            other_start, other_end = self._byte_range(other)
            before, after = self.binary("icmp ule", end, other_start), self.binary("icmp ule", other_end, start)
            return self.binary("or", self.binary("or", before, after), self._is(other, number))

        return self.branch(self._is_output(row), lambda: [self._each(disjoint_from)], lambda: [_YES])[0]

    def _run(self) -> None:
        run, pool, calls, scratch = (
            self._field(self._table, each, POINTER) for each in (words.RUN, words.POOL, words.CALLS, words.SCRATCH)
        )
        count, stride, threads = (self._field(self._table, each) for each in (words.COUNT, words.STRIDE, words.THREADS))
        state = self._python("PyEval_SaveThread")
        self.effect(f"call void {run.text}({pool}, {calls}, {scratch}, {count}, {_ONE}, {stride}, {threads})")
        self._python("PyEval_RestoreThread", state)

    def _argument(self, number: Value) -> tuple[Value, Value]:
        """The array, and its row of the table."""
        position = self.binary("add", self.binary("mul", number, const(words.ROW)), const(words.ROWS))
        return self._field(self._arrays, number, POINTER), self.advance(self._table, position, INT64)

    def _byte_range(self, number: Value) -> tuple[Value, Value]:
        array, row = self._argument(number)
        start = self._field(array, words.DATA)
        return start, self.binary("add", start, self._field(row, words.ROW_BYTES))

    def _is_output(self, row: Value) -> Value:
        return self._is(self._field(row, words.ROW_IS_OUTPUT), _ONE)

    def _field(self, base: Value, word: int | Value, dtype: DType = INT64) -> Value:
        return self.load(self.advance(base, const(word) if isinstance(word, int) else word, INT64), dtype)

    def _python(self, name: str, *arguments: Value) -> Value:
        function = self._field(self._table, words.PYTHON.index(name), POINTER)
        return self.emit(f"call ptr {function.text}({', '.join(map(str, arguments))})", POINTER)

    def _is(self, a: Value, b: Value) -> Value:
        return self.binary("icmp eq", a, b)

    def _and_then(self, first: Value, second: Callable[[], Value]) -> Value:
        """`first and second()`"""
        return self.branch(first, lambda: [second()], lambda: [_NO])[0]

    def _each(self, test: Callable[[Value], Value], count: Value | None = None) -> Value:
        """`all(map(test, range(count)))`, by default over the arguments."""
        stop = count or self._count

        def loop() -> list[Value]:
            return self.loop(_ZERO, stop, lambda number, so_far: [self.all_of([so_far[0], test(number)])], [_YES])

        return self.branch(self.binary("icmp sgt", stop, _ZERO), loop, lambda: [_YES])[0]
