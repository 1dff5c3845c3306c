"""Loads and stores of a vector whose lanes are any distance apart, in the ways that `vector_access` names."""

from autosched.backends.cpu.emitter.indexing import Index, Ranges
from autosched.backends.cpu.emitter.sizes import SizeValues
from autosched.backends.cpu.vector_access import TRANSPOSED_ROWS, Pattern, pattern_of
from autosched.backends.llvm.ir import POINTER, Value, const, suffix, vector
from autosched.backends.llvm.shuffles import joined, part, picked, transposed_row
from autosched.lowering.loops import Phase
from autosched.lowering.program import LoopProgram
from autosched.runtime.module import SCRATCH_ZEROS, ZERO_BYTES
from autosched.te.dtype import BOOL, INT8, INT32, DType


class Memory:
    def __init__(self, ranges: Ranges, program: LoopProgram, phase: Phase) -> None:
        self.ranges, self.fn, self.storage, self.phase = ranges, ranges.fn, program.storage, phase
        self.sizes = SizeValues(ranges.fn, program.symbols)
        fn = self.fn
        table, self.scratch = fn.parameters[:2]
        self._zeros = fn.advance(self.scratch, const(SCRATCH_ZEROS), INT8)
        self.tile = 0
        """Counts the tiles emitted. Memory may change between them, so none takes a value from another."""
        self._bases = {}
        for name, each in self.storage.items():
            if each.buffer.role == "table":
                base = fn.source.table(name, each.buffer.values, _stored(each.buffer.dtype))
            else:
                base = (
                    self.scratch
                    if each.slot is None
                    else fn.load(fn.advance(table, const(each.slot), POINTER), POINTER)
                )
            self._bases[name] = fn.advance(base, self.sizes.value(each.offset), INT8)

    def address(self, name: str, index: Index) -> Value:
        """Of the first lane. Built up from the outermost loop's part, so that each part is computed in its own loop."""
        fn, dtype = self.fn, _stored(self.storage[name].buffer.dtype)
        pointer = fn.recall(key := (name, index.terms))
        if pointer is None:
            pointer = self._bases[name]
            for value, coefficient in sorted(index.terms, key=lambda term: term[0].level):
                pointer = fn.stride(pointer, value, coefficient, dtype)
            fn.remember(key, pointer)
        return fn.advance(pointer, const(index.offset), dtype)

    def load(self, name: str, index: Index | Value, mask: Value | None = None, row: int | None = None) -> Value:
        """Lanes that are masked off give zero. `row` is the load's place among four that read adjacent elements."""
        dtype = self.storage[name].buffer.dtype
        value = self._load(name, index, mask, row, _stored(dtype))
        return self.fn.binary("icmp ne", value, const(0, INT8)) if dtype == BOOL else value

    def as_stored(self, value: Value) -> Value:
        return self.fn.convert("zext", value, INT8) if value.dtype == BOOL else value

    def store(self, name: str, index: Index, value: Value) -> None:
        """Of one element, or of adjacent ones. `Scatter` makes the others."""
        fn, ranges, value = self.fn, self.ranges, self.as_stored(value)
        value = fn.splat(value, ranges.lanes) if index.lane else fn.extract(value, 0)
        if not index.lane or self.storage[name].padded or (mask := ranges.lane_mask()) is None:
            fn.store(self.address(name, index), value)
        elif fn.source.isa != "avx512" and ranges.left is None:  # Their masked stores take dozens of cycles.
            for start, count in _pieces(ranges.active):
                fn.store(self.address(name, index.plus(Index(start))), part(fn, value, start, count))
        else:
            for start, count in self._registers(value.dtype):
                if ranges.active - start == 1 and ranges.left is None:  # LLVM would store it without narrowing it.
                    fn.store(self.address(name, index.plus(Index(start))), part(fn, value, start, 1))
                elif start < ranges.active:
                    pointer = self.address(name, index.plus(Index(start)))
                    arguments = [part(fn, value, start, count), pointer, const(1, INT32), part(fn, mask, start, count)]
                    fn.call_void(f"llvm.masked.store.{suffix(value.dtype, count)}.p0", *arguments)

    def prefetch(self, name: str, index: Index, near: bool) -> None:
        flags = [const(flag, INT32) for flag in (0, 3 if near else 2, 1)]
        self.fn.call_void("llvm.prefetch.p0", self.address(name, index), *flags)

    def _load(self, name: str, index: Index | Value, mask: Value | None, row: int | None, dtype: DType) -> Value:
        tests = [*(mask.conjuncts or [mask] if mask else ())]
        tests += [last] if (last := self.ranges.lane_mask()) else []
        if isinstance(index, Value):
            return self._gathered(name, index, tests, dtype)
        pattern = pattern_of(index.lane, masked=mask is not None)
        if index.apart or (self.ranges.left is not None and pattern is Pattern.SHUFFLED):
            pattern = Pattern.BY_LANE if mask is None else Pattern.GATHERED
        match pattern:
            case Pattern.BROADCAST if mask is None or mask.lanes == 1:
                return self._run(name, index, 1, mask, dtype)
            case Pattern.CONTIGUOUS:
                return self._adjacent(name, index, [] if mask is None and self.storage[name].packed else tests, dtype)
            case Pattern.SHUFFLED if mask is not None:
                return self._masked_strided(name, index, tests, dtype)
            case Pattern.SHUFFLED if abs(index.lane) * (self.ranges.active - 1) + 1 >= self.ranges.lanes:
                return self._shuffled(name, index, dtype)  # With fewer lanes in use, a run would read too far.
            case Pattern.SHUFFLED | Pattern.BY_LANE:
                return self._by_lane(name, index, row, dtype)
        return self._gathered(name, self.ranges.value(index), tests, dtype)

    def _gathered(self, name: str, offsets: Value, tests: list[Value], dtype: DType) -> Value:
        fn, lanes = self.fn, self.ranges.lanes
        pointers = fn.splat(fn.advance(self._bases[name], offsets, dtype), lanes)
        return self._masked("gather", pointers, fn.splat(fn.all_of(tests or [const(True, BOOL)]), lanes), dtype)

    def _adjacent(self, name: str, index: Index, tests: list[Value], dtype: DType) -> Value:
        if not tests:
            return self._run(name, index, self.ranges.lanes, None, dtype)
        runs = [self._masked_run(name, index, tests, start, count, dtype) for start, count in self._registers(dtype)]
        return joined(self.fn, runs)

    def _masked_strided(self, name: str, index: Index, tests: list[Value], dtype: DType) -> Value:
        """Runs of adjacent elements, of which only the wanted ones are read, and shuffles."""
        fn, lanes, stride = self.fn, self.ranges.lanes, index.lane
        result = None
        for start in range(0, (lanes - 1) * stride + 1, lanes):
            owners = [(start + n) // stride for n in range(lanes)]
            spread = [test if test.lanes == 1 else picked(fn, test, owners) for test in tests]
            wanted = vector([(start + n) % stride == 0 for n in range(lanes)], BOOL)
            run = self._adjacent(name, index.plus(Index(start)), [*spread, wanted], dtype)
            result = self._blended(result, run, [lane * stride - start for lane in range(lanes)])
        assert result is not None
        return result

    def _blended(self, result: Value | None, run: Value, places: list[int]) -> Value:
        """`result`, with the lanes whose places are in `run` taken from there."""
        picks = [run.lanes + place if 0 <= place < run.lanes else lane for lane, place in enumerate(places)]
        return self.fn.shuffle(result or run, run, picks)

    def _masked_run(self, name: str, index: Index, tests: list[Value], start: int, count: int, dtype: DType) -> Value:
        """One register's lanes. Constant conditions are combined here: LLVM loses lanes that they make false."""
        fn, index = self.fn, index.plus(Index(start))
        wanted = [all(test.elements[start + n] for test in tests if test.elements) for n in range(count)]
        if not any(wanted):
            return const(0, dtype, count)
        tests = [test for test in tests if not test.elements and test.known != 1]
        masks = [part(fn, test, start, count) for test in tests if test.lanes > 1]
        masks += [] if all(wanted) else [vector(wanted, BOOL)]
        uniform = [test for test in tests if test.lanes == 1]
        if uniform and not masks and fn.source.isa == "avx512":  # a mask register costs less than a switched pointer
            masks, uniform = uniform, []
        switch = fn.all_of(uniform) if uniform else None
        if not masks:
            return self._run(name, index, count, switch, dtype)
        if (
            dtype.bits < 32
            and fn.source.isa != "avx512"
            and masks[0].elements == sorted(wanted, reverse=True) == wanted
        ):
            return self._in_pieces(name, index, sum(wanted), count, switch, dtype)
        pointer = self._switched(name, index, count, switch, dtype) if switch else self.address(name, index)
        return self._masked("load", pointer, fn.splat(fn.all_of(masks), count), dtype)

    def _in_pieces(self, name: str, index: Index, used: int, lanes: int, switch: Value | None, dtype: DType) -> Value:
        """The first lanes of narrow elements, for which there is no masked load."""
        result = const(0, dtype, lanes)
        for start, count in _pieces(used):
            run = self._run(name, index.plus(Index(start)), count, switch, dtype)
            whole = self.fn.splat(run, lanes) if count == 1 else picked(self.fn, run, [n % count for n in range(lanes)])
            result = self._blended(result, whole, [n - start if n < start + count else -1 for n in range(lanes)])
        return result

    def _registers(self, dtype: DType) -> list[tuple[int, int]]:
        """A vector in parts of one register. LLVM, left to split a masked access, may abort or drop the mask."""
        count = min(self.ranges.lanes, self.fn.source.register_bytes // dtype.itemsize)
        return [(start, count) for start in range(0, self.ranges.lanes, count)]

    def _masked(self, kind: str, pointer: Value, mask: Value, dtype: DType) -> Value:
        intrinsic = f"llvm.masked.{kind}.{suffix(dtype, mask.lanes)}.{suffix('ptr', pointer.lanes)}"
        arguments = [pointer, const(1, INT32), mask, const(0, dtype, mask.lanes)]
        return self.fn.call(intrinsic, arguments, dtype, mask.lanes)

    def _run(self, name: str, index: Index, count: int, mask: Value | None, dtype: DType) -> Value:
        """Adjacent elements."""
        pointer = self.address(name, index) if mask is None else self._switched(name, index, count, mask, dtype)
        key = (self.tile, pointer, dtype, count)
        invariant = name not in self.phase.writes
        return self.fn.recall(key) or self.fn.remember(key, self.fn.load(pointer, dtype, count, invariant=invariant))

    def _switched(self, name: str, index: Index, count: int, mask: Value, dtype: DType) -> Value:
        """Under a condition the address is switched to a row of zeros, which needs no branch.

        It is switched outside the loops that the condition does not depend on, as far as the row is long enough, and
        once for neighbouring loads.
        """
        fn, room = self.fn, ZERO_BYTES // self.storage[name].buffer.itemsize - count
        inner = Index()
        for term in sorted(index.terms, key=lambda term: -term[0].level):
            low, high = self.ranges.bounds(wider := inner.plus(Index(0, (term,))))
            if term[0].level <= mask.level or low < 0 or high > room:
                break
            inner = wider
        outer = index.plus(inner, -1)
        anchor = fn.recall(key := (name, outer.terms, mask.text))
        if anchor is None or not 0 <= outer.offset - anchor <= room - self.ranges.bounds(inner)[1]:
            anchor = fn.remember(key, outer.offset)
        pointer = fn.select(mask, self.address(name, Index(anchor, outer.terms)), self._zeros)
        if inner.terms:
            pointer = fn.advance(pointer, self.ranges.value(inner), dtype)
        return fn.advance(pointer, const(outer.offset - anchor), dtype)

    def _shuffled(self, name: str, index: Index, dtype: DType) -> Value:
        lanes, result = self.ranges.lanes, None
        places = [self.ranges.distance(index, lane).offset for lane in range(lanes)]
        for wanted in range(min(places), max(places) + 1, lanes):
            start = min(wanted, max(places) + 1 - lanes)  # the last run ends at the last element, never past it
            run = self._run(name, index.plus(Index(start)), lanes, None, dtype)
            result = self._blended(result, run, [place - start for place in places])
        assert result is not None
        return result

    def _by_lane(self, name: str, index: Index, row: int | None, dtype: DType) -> Value:
        places = [index.plus(self.ranges.distance(index, lane)) for lane in range(self.ranges.lanes)]
        if row is not None and len(places) >= TRANSPOSED_ROWS:
            return self._transposed(name, places, row, dtype)
        gathered = Value("poison", dtype, len(places))
        for lane, place in enumerate(places):
            gathered = self.fn.insert(gathered, self._run(name, place, 1, None, dtype), lane)
        return gathered

    def _transposed(self, name: str, places: list[Index], row: int, dtype: DType) -> Value:
        """Load four elements for each lane, and transpose blocks of 4 x 4. Neighbouring rows share nearly all of it."""
        runs = [self._run(name, place.plus(Index(-row)), TRANSPOSED_ROWS, None, dtype) for place in places]
        blocks = [joined(self.fn, runs[first::TRANSPOSED_ROWS]) for first in range(TRANSPOSED_ROWS)]
        return transposed_row(self.fn, blocks, row)


def _pieces(count: int) -> list[tuple[int, int]]:
    """Starts and lengths, which are powers of two."""
    lengths = [1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1]
    return [(sum(lengths[:n]), length) for n, length in enumerate(lengths)]


def _stored(dtype: DType) -> DType:
    return INT8 if dtype == BOOL else dtype
