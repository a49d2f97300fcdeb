"""A child has only the thread that forked, and must not need what the others were in the middle of."""

from tests.faults.processes import run

IN_CHILD = """
        def in_child(work):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                print(work(), flush=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
"""


def test_a_child_uses_a_function_that_another_thread_was_tracing():
    output = run(
        IN_CHILD
        + """
        import gc, random
        inside, done, before = threading.Event(), threading.Event(), (type(np), random._urandom, True)

        @ng.jit
        def function(x):
            if threading.current_thread() is tracer:
                inside.set(), done.wait()
            return x + 1

        (tracer := threading.Thread(target=function, args=[np.ones(3)])).start()
        inside.wait()
        in_child(lambda: (type(np), random._urandom, gc.isenabled()) == before and function(np.ones(3)).sum())
        done.set()
        """
    )
    assert output == ["6.0"]


def test_a_child_uses_a_function_that_another_thread_was_planning_linking_or_dumping():
    output = run(
        IN_CHILD
        + """
        import io
        graph = ng.Graph()
        dump = ng.plugins.TextIODump(io.StringIO())
        result = graph.input("x", (None,), "float64") + 1

        for name in ("dependence", "function", "_write"):  # two cached properties, and a plugin under its lock
            function, inside, done = lambda x: x, threading.Event(), threading.Event()

            def pause(frame, event, _):
                if event == "call" and frame.f_code.co_name == name and not inside.is_set():
                    inside.set(), done.wait()

            def work():
                return graph.compile(result, plugins=[dump], record_level=0)(np.ones(3)).sum()

            (thread := threading.Thread(target=lambda: (sys.setprofile(pause), work()))).start()
            assert inside.wait(60)
            in_child(work)
            done.set(), thread.join()
        """
    )
    assert output == ["6.0"] * 3


def test_a_child_compiles_though_another_thread_was_importing_numba_or_inside_llvm(tmp_path):
    output = run(
        IN_CHILD
        + """
        import itertools
        os.environ["NBGRAPH_CACHE_MEGABYTES"] = "0"
        factors, forks = itertools.count(time.time_ns() % 10**12), 2

        def compile_one():
            factor = next(factors)
            return ng.jit(lambda x: (x * factor, x[:3] - factor), threads=2)(np.ones(9))[0][0] == factor

        def keep_compiling():
            while forks:
                compile_one()

        threading.Thread(target=keep_compiling, daemon=True).start()
        while "numba.core.types" not in sys.modules:
            time.sleep(0.001)
        while forks:
            in_child(compile_one)
            forks -= 1
        """
    )
    assert output == ["True"] * 2
