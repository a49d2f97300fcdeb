"""The process ends while work is in flight. A native call on a daemon thread is among the tests of the thread pool."""

from tests.faults.processes import run


def test_submitted_calls_finish_and_daemon_threads_are_left_behind():
    output = run(
        """
        import atexit, itertools
        from nbgraph.backends.cpu import toolchain
        os.environ["NBGRAPH_CACHE_MEGABYTES"] = "0"
        graph, emitting, emitted = ng.Graph(), threading.Event(), toolchain._emitted
        x = graph.input("x", 3, "float64")
        later = graph.compile(ng.ops.inject_callback(ng.ops.sleep(x, 0.1), lambda x: print("submitted")))
        endless = ng.jit(lambda x: ng.while_loop(lambda x: x[0] > 0, lambda x: x + 1, x), device="cpu:0:1")
        endless(np.zeros(3))

        def slowly_emitted(*arguments):
            emitting.set(), time.sleep(0.3)
            code = emitted(*arguments)
            print("emitted")
            return code

        def keep_compiling():
            for factor in itertools.count(time.time_ns() % 10**12):
                ng.jit(lambda x: x * factor)(np.ones(9))

        toolchain._emitted = slowly_emitted
        threading.Thread(target=keep_compiling, daemon=True).start()
        emitting.wait()
        threading.Thread(target=endless, args=[np.ones(3)], daemon=True).start()
        later.submit(np.ones(3))
        """
    )
    assert set(output) == {"submitted", "emitted"}
