"""Candidates that really misbehave: correct code, followed by a phase of hand-written native code."""

import dataclasses

from autosched.backends.build import compile_schedule
from autosched.backends.cpu.emitter.emit import emit
from autosched.backends.llvm.machine import object_code
from autosched.lowering.lower import lower_state
from autosched.runtime.module import EntryPoint
from autosched.runtime.program import Program
from autosched.schedule.schedule import Schedule
from autosched.schedule.steps import Tile


def store(slot, offset, value="42.0"):
    """Writes a float at a byte offset from an entry of the address table."""
    return f"""
        %entry = getelementptr ptr, ptr %buffers, i64 {slot}
        %buffer = load ptr, ptr %entry
        %place = getelementptr i8, ptr %buffer, i64 {offset}
        store volatile float {value}, ptr %place
    """


def after_the_first_run(fault):
    return f"""
        %state = getelementptr i32, ptr %scratch, i64 8
        %before = atomicrmw add ptr %state, i32 1 monotonic
        %first = icmp eq i32 %before, 0
        br i1 %first, label %done, label %later
        later: {fault}
        br label %done
        done:
    """


def delay(steps):
    return f"""
        br label %before
        before: br label %loop
        loop: %step = phi i64 [0, %before], [%next, %loop]
        %ignored = load volatile ptr, ptr %buffers
        %next = add i64 %step, 1
        %more = icmp ult i64 %next, {steps}
        br i1 %more, label %loop, label %done
        done:
    """


SEGFAULT = "store volatile i64 1, ptr inttoptr (i64 8 to ptr)"
NEVER_RETURNS = delay(2**62)


def tiled(task, rows):
    """Schedules of a task that differ only in the size of one tile, by which a test tells them apart."""
    stage = task.definition.stages[-1]
    return Schedule(task, "direct", (Tile(stage.name, stage.axes[0].name, (rows, 1, 1)),))


def building(faults):
    """A `build_func`. `faults` maps the rows of `tiled` to LLVM instructions, or to a function for the builder."""

    def build(schedule, hardware):
        fault = faults.get(schedule.steps[0].sizes[0], "")
        if callable(fault):
            fault = fault() or ""
        return with_fault(schedule, hardware, fault)

    return build


def with_fault(schedule, hardware, fault):
    module = compile_schedule(schedule, hardware)
    source = emit(lower_state(schedule.state()), hardware)
    source += "\ndefine void @autosched_fault(ptr %buffers, ptr %scratch, i64 %begin, i64 %end)"
    source += f" {{\n{fault}\nret void\n}}"
    phases = (*module.executable.phases, EntryPoint("autosched_fault", 1))
    code = dataclasses.replace(module.executable, code=object_code(source, hardware), phases=phases)
    return dataclasses.replace(module, executable=code)


def keep_running(call, threads):
    """A helper may miss any one run. The call's only address becomes that of the caller's scratch memory."""
    program = Program([call], threads)
    _, _, program.tables[0][0], _ = program.where
    while True:
        program.run()
