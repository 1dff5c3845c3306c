"""The native loop that runs a list of calls, and the one that helper threads wait in. `runtime/pool.py` has the layout.

For each call the caller divides the chunks evenly, into a slot for each thread. A thread takes from the front of its
own slot, so that neighbouring layers give it the same rows, and then from the back of the others'. It reads the call
only after it has claimed a chunk of it, and the caller waits only for chunks that were claimed: a helper that is late,
asleep or gone holds nobody up. While another caller has the helpers, this one works alone.
"""

from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import POINTER, Source, Value, const
from autosched.runtime import pool as words
from autosched.target import Hardware
from autosched.te.dtype import BOOL, INT8, INT32, INT64

PHASE_PARAMETERS = {"buffers": POINTER, "scratch": POINTER, "begin": INT64, "end": INT64}
"""Of every function that the dispatcher calls."""
_ZERO, _ONE, _HALF_WORD = const(0), const(1), const(32)


def dispatcher_source(hardware: Hardware) -> str:
    source = Source(hardware)
    _run(source)
    _help(source)
    return source.text()


def _word(fn: Function, base: Value, position: int | Value) -> Value:
    return fn.advance(base, const(position) if isinstance(position, int) else position, INT64)


def _slot(fn: Function, pool: Value, thread: Value) -> Value:
    return _word(fn, _word(fn, pool, words.SLOTS), fn.binary("mul", thread, const(words.LINE)))


def _read(fn: Function, pointer: Value) -> Value:
    return fn.emit(f"load atomic i64, {pointer} acquire, align 8", INT64)


def _publish(fn: Function, pointer: Value, value: Value) -> None:
    fn.effect(f"store atomic {value}, {pointer} release, align 8")


def _pause(fn: Function) -> None:
    if fn.source.isa == "neon":
        fn.call_void("llvm.aarch64.hint", const(1, INT32))
    else:
        fn.call_void("llvm.x86.sse2.pause")


def _call(fn: Function, call: Value, scratch: Value, begin: Value, end: Value) -> None:
    function, buffers = (fn.load(_word(fn, call, position), POINTER) for position in (words.FUNCTION, words.BUFFERS))
    fn.effect(f"call void {function.text}({buffers}, {scratch}, {begin}, {end})")


def _work(fn: Function, pool: Value, thread: Value, threads: Value) -> Value:
    """Run chunks until there are none left to claim. Gives their number."""

    def drain(turn: Value, carried: list[Value]) -> list[Value]:
        slot = _slot(fn, pool, fn.binary("urem", fn.binary("add", thread, turn), threads))
        own = fn.binary("icmp eq", turn, _ZERO)

        def attempt(done: list[Value]) -> tuple[Value, list[Value]]:
            word = _read(fn, slot)
            front, back = fn.binary("and", word, const(0xFFFFFFFF)), fn.binary("lshr", word, _HALF_WORD)
            some = fn.binary("icmp slt", front, back)

            def claim() -> list[Value]:
                count = fn.intrinsic("smax", fn.binary("lshr", fn.binary("sub", back, front), const(2)), _ONE)
                rest = fn.select(
                    own, fn.binary("add", word, count), fn.binary("sub", word, fn.binary("shl", count, _HALF_WORD))
                )
                pair = fn.emit(f"cmpxchg {slot}, {word}, {rest} acq_rel acquire", INT64)
                won = fn.emit(f"extractvalue {{ i64, i1 }} {pair.text}, 1", BOOL)

                def run() -> list[Value]:
                    begin = fn.select(own, front, fn.binary("sub", back, count))
                    offset = fn.binary("mul", fn.load(_word(fn, pool, words.STRIDE), INT64), thread)
                    scratch = fn.advance(fn.load(_word(fn, pool, words.SCRATCH), POINTER), offset, INT8)
                    _call(fn, pool, scratch, begin, fn.binary("add", begin, count))
                    return [fn.binary("add", done[0], count)]

                return fn.branch(won, run, lambda: done)

            return some, fn.branch(some, claim, lambda: done)

        return fn.repeat(attempt, carried)

    [done] = fn.loop(_ZERO, threads, drain, [_ZERO])
    report = f"atomicrmw add {_word(fn, pool, words.DONE)}, {done} acq_rel"
    fn.branch(fn.binary("icmp ne", done, _ZERO), lambda: fn.effect(report))
    return done


def _run(source: Source) -> None:
    numbers = dict.fromkeys(("count", "repeat", "stride", "threads"), INT64)
    fn = Function(source, words.RUN, {"pool": POINTER, "calls": POINTER, "scratch": POINTER, **numbers})
    pool, calls, scratch, count, repeat, stride, threads = fn.parameters

    def claim_helpers() -> list[Value]:
        before = fn.emit(f"atomicrmw xchg {_word(fn, pool, words.RUNNING)}, {_ONE} acq_rel", INT64)
        return [fn.binary("icmp eq", before, _ZERO)]

    [helped] = fn.branch(fn.binary("icmp sgt", threads, _ONE), claim_helpers, lambda: [const(False, BOOL)])

    def share(call: Value, chunks: Value) -> None:
        for position in (words.FUNCTION, words.BUFFERS):
            fn.store(_word(fn, pool, position), fn.load(_word(fn, call, position), POINTER))
        fn.store(_word(fn, pool, words.SCRATCH), scratch)
        fn.store(_word(fn, pool, words.STRIDE), stride)
        goal = fn.binary("add", _read(fn, _word(fn, pool, words.DONE)), chunks)

        def assign(turn: Value, _: list[Value]) -> None:
            thread = fn.binary("sub", threads, turn)  # the caller's own last, or a helper would take it first
            front, back = (
                fn.binary(
                    "udiv", fn.binary("add", fn.binary("mul", chunks, edge), fn.binary("sub", threads, _ONE)), threads
                )
                for edge in (thread, fn.binary("add", thread, _ONE))
            )
            _publish(fn, _slot(fn, pool, thread), fn.binary("or", front, fn.binary("shl", back, _HALF_WORD)))

        def wait(_: list[Value]) -> tuple[Value, list[Value]]:
            unfinished = fn.binary("icmp ne", _read(fn, _word(fn, pool, words.DONE)), goal)
            fn.branch(unfinished, lambda: _pause(fn))
            return unfinished, []

        fn.loop(_ONE, fn.binary("add", threads, _ONE), assign)
        _work(fn, pool, _ZERO, threads)
        fn.repeat(wait, [])

    def one_call(number: Value, _: list[Value]) -> None:
        call = _word(fn, calls, fn.binary("mul", number, const(words.CALL)))
        chunks = fn.load(_word(fn, call, words.CHUNKS), INT64)
        shared = fn.binary("and", helped, fn.binary("icmp sgt", chunks, _ONE))
        fn.branch(shared, lambda: share(call, chunks), lambda: _call(fn, call, scratch, _ZERO, chunks))

    fn.loop(_ZERO, repeat, lambda *_: fn.loop(_ZERO, count, one_call))
    fn.branch(helped, lambda: _publish(fn, _word(fn, pool, words.RUNNING), _ZERO))


def _help(source: Source) -> None:
    fn = Function(source, words.HELP, {"pool": POINTER, "thread": INT64, "threads": INT64, "patience": INT64})
    pool, thread, threads, patience = fn.parameters

    def poll(idle: list[Value]) -> tuple[Value, list[Value]]:
        busy = fn.binary("or", _work(fn, pool, thread, threads), _read(fn, _word(fn, pool, words.RUNNING)))
        _pause(fn)
        waited = fn.select(fn.binary("icmp eq", busy, _ZERO), fn.binary("add", idle[0], _ONE), _ZERO)
        return fn.binary("icmp slt", waited, patience), [waited]

    fn.effect(f"atomicrmw add {_word(fn, pool, words.AWAKE)}, {_ONE} monotonic")
    fn.repeat(poll, [_ZERO])
    fn.effect(f"atomicrmw sub {_word(fn, pool, words.AWAKE)}, {_ONE} monotonic")
