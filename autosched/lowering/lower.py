"""From a state to its loop program, as a list of passes."""

from autosched.lowering.blocked_sums import block_sums
from autosched.lowering.borders import split_borders
from autosched.lowering.constants import Layouts, pack_constants
from autosched.lowering.coordinates import use_loop_variables
from autosched.lowering.guards import guard_loads
from autosched.lowering.index_checks import check_indices
from autosched.lowering.narrow import narrow_loops
from autosched.lowering.nests import build_loop_nests
from autosched.lowering.prefetch import prefetch_constant, prefetch_epilogue, prefetch_next_region
from autosched.lowering.program import LoopProgram
from autosched.lowering.skips import skip_masked
from autosched.lowering.storage import allocate_storage
from autosched.lowering.sweeps import expand_sweeps
from autosched.lowering.word_views import view_as_words
from autosched.schedule.nest import resolve
from autosched.schedule.state import State


def lower_state(state: State, cores: int = 1, layouts: Layouts | None = None) -> LoopProgram:
    """Tiles along open axes are shared out evenly among the `cores`."""
    nests = list(reversed(resolve(state).values()))
    program = build_loop_nests(nests, cores)
    program = program.map_tiles(guard_loads)
    program = program.map_tiles(narrow_loops)
    program = program.map_tiles(block_sums)
    program = program.map_tiles(split_borders)
    program = program.map_tiles(skip_masked)
    program = check_indices(program, nests)
    program = program.map_tiles(prefetch_epilogue)
    program = program.map_tiles(prefetch_next_region)
    program = expand_sweeps(program)
    program = pack_constants(program, layouts or {})
    program = use_loop_variables(program)
    program = prefetch_constant(program)
    program = allocate_storage(program, state.definition)
    return view_as_words(program)
