"""Tiers 1 and 3: the CPU's tests of the runtime model, with a GPU as every function's device.

Where a test names `"cpu"` or one of its streams, the graph then mixes the two.
"""

import functools

import pytest

import nbgraph as ng
from tests.backends.cuda.devices import IS_SIMULATED, S1, TrackingAllocator, jit, needs_device
from tests.runtime import test_callbacks as callbacks
from tests.runtime import test_dynamic_storage as storage
from tests.runtime import test_recording as recording
from tests.runtime import test_shapes as shapes
from tests.runtime import test_state as state

pytestmark = needs_device


@pytest.fixture(autouse=True)
def on_a_gpu(monkeypatch):
    monkeypatch.setattr(ng.Graph, "compile", functools.partialmethod(ng.Graph.compile, device="cuda"))
    monkeypatch.setattr(ng, "jit", jit)
    for module in callbacks, storage, shapes, state:
        monkeypatch.setattr(module, "S1", S1, raising=False)
        monkeypatch.setattr(module, "TrackingAllocator", TrackingAllocator, raising=False)


REUSED = {
    callbacks: """
        a_callback_that_returns_another_type_is_refused
        a_virtual_dependency_alone_fires_its_callback
        a_kept_shared_value_does_not_change_afterwards
        a_shape_comes_from_static_inference_and_its_producer_does_not_run
        a_nop_callback_fires_after_inputs_of_any_dtype_and_stream
        two_streams_run_at_the_same_time
        the_lowest_priority_goes_first_on_every_call
        submitted_calls_run_in_order_in_the_background
        a_host_call_runs_on_every_call_with_nested_arguments_and_results
        a_users_operator_gets_a_workspace_and_overwrites_its_input
        a_users_operator_can_adopt_its_input_beside_other_results
        checking_the_first_run_names_an_operator_that_writes_to_its_input
    """,
    storage: """
        a_sum_takes_the_memory_of_a_sleeping_copy
        a_copied_input_is_adopted_as_it_grows
        one_function_adopts_a_forward_slice_and_copies_a_reversed_one
        a_block_goes_back_after_its_last_reader
        an_adopted_array_is_dropped_after_its_last_reader
        a_failure_on_any_stream_reaches_the_caller_and_holds_no_block
    """,
    recording: """
        all_record_levels_give_the_same_bits
        what_cannot_be_frozen_is_named
        a_frozen_function_refuses_other_layouts_and_follows_a_rebinding
        out_may_be_strided_or_overlap_an_input
        out_takes_a_tuple_for_several_results
        a_bad_out_is_refused_before_anything_changes
    """,
    shapes: """
        a_plan_is_keyed_on_the_integers_that_layouts_follow_from
        a_shape_may_follow_from_data
        set_one_hot_puts_values_along_an_axis
    """,
    state: """
        functions_have_one_address_only_in_one_arena
        a_shared_arena_grows_to_the_largest_need
        functions_on_one_arena_take_turns
        re_entering_a_function_that_takes_turns_is_an_error
        two_values_can_each_be_updated_from_the_other
        an_input_that_is_the_updated_array_is_read_as_it_was
    """,
}
"""Those that the simulator can afford, and that compare no var's address with a host array's."""

if not IS_SIMULATED:
    REUSED[recording] += "a_frozen_function_outlives_its_graph_and_equals_the_stepped_one"
    REUSED[state] += """
        an_update_writes_in_place_after_the_other_readers
        an_update_reads_only_old_elements_of_its_own_value
        concurrent_updates_are_not_lost
    """

globals().update(
    (f"test_{name}", getattr(module, f"test_{name}")) for module, names in REUSED.items() for name in names.split()
)
