"""Too little memory, and memory that must not grow. `bench/footprint.py` measures the whole process."""

from tests.faults.processes import run

LIMITED = """
        def allow(megabytes):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, resource.RLIM_INFINITY))

        def outcome(function, *arguments):
            try:
                function(*arguments)
            except ng.OutOfMemoryError:
                return "refused"
            return "ran"
"""


def test_what_does_not_fit_is_refused_before_any_update_and_kept_memory_is_given_up_first():
    output = run(
        LIMITED
        + """
        def build(finish, **options):
            graph = ng.Graph()
            x = graph.input("x", (None,), "float64")
            update = ng.ops.add_update(graph.shared(calls), 1)
            return graph.compile(finish(x + x), effects=[update], opt_level=0, threads=1, **options)

        def megabytes(count):
            return np.broadcast_to(1.0, count * 2**17)

        calls = np.zeros(1)
        arena, result = build(lambda x: x[:1] + 1), build(lambda x: x)
        dynamic = build(lambda x: ng.ops.mark_dynamic(x)[:1] + 1)
        functions = arena, result, dynamic
        for function in functions:
            function(megabytes(1))
            outcome(function, megabytes(2**30))  # whatever this must compile, it does now
        calls[0] = 0
        allow(100)
        print(*[outcome(function, megabytes(200)) for function in functions[:2]], calls[0])
        print(outcome(dynamic, megabytes(200)), *[outcome(function, megabytes(1)) for function in functions])
        print(outcome(result, megabytes(70)), outcome(arena, megabytes(70)))  # in place of that result's memory
        """
    )
    assert output == ["refused", "refused", "0.0", "refused", *["ran"] * 5]
