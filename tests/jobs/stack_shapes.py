"""stack_shapes.py SHAPE: a rank whose stacks are known. It runs until its standard input ends.

When it is ready it prints its pid and the ids of its threads, as JSON.
"""

import asyncio
import ctypes
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time

over = threading.Event()
never = threading.Lock()
never.acquire()


def join(rank=0, world_size=1):
    if "DDPTRACE_CHANNEL" in os.environ:
        ctypes.CDLL(None).ddptrace_join(rank, world_size)


def ready(**more):
    threads = {thread.name: thread.native_id for thread in threading.enumerate()}
    print(json.dumps({"pid": os.getpid(), **threads, **more}), flush=True)


def start(function, *arguments):
    threading.Thread(target=function, args=arguments, name=function.__name__, daemon=True).start()


def until_the_end():
    def await_the_end():
        os.read(0, 1)
        over.set()

    start(await_the_end)
    ready()
    while not over.is_set():
        yield


def größe_μ_数():
    never.acquire()


class Built:
    def __init__(self):
        sorted([1], key=lambda _: [größe_μ_数() for _ in range(1)])


def generator():
    yield Built()


async def coroutine():
    for _ in generator():
        pass


def in_asyncio():
    asyncio.run(coroutine())


def recursive(depth):
    return recursive(depth - 1) if depth else never.acquire()


def far_down():
    """Long steps of lines and of bytes, and a step back, in a file with wide characters."""
    body = "\n" * 300 + " a = 1\n" * 200 + " a = [" + "a, " * 300 + "]\n"
    source = f"def f():\n{body} wait(\n True,\n -1,\n )\n"
    scope = {"wait": never.acquire}
    exec(compile(source, "/nowhere/é🐍.py", "exec"), scope)
    scope["f"]()


def holding(read, buffer):
    read(0, buffer, 1)


def still():
    """All threads stand still, and the main one holds the GIL."""
    start(in_asyncio)
    start(recursive, 300)
    start(far_down)
    innermost = ["größe_μ_数", "f", "recursive"]
    while not set(innermost) <= {f.f_code.co_name for f in sys._current_frames().values()}:
        time.sleep(0.01)
    time.sleep(0.2)
    stacks = {}
    for thread in threading.enumerate()[1:]:
        frame, stack = sys._current_frames()[thread.ident], stacks.setdefault(thread.native_id, [])
        while frame:
            stack.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
            frame = frame.f_back
    ready(stacks=stacks)
    holding(ctypes.PyDLL(None).read, ctypes.create_string_buffer(1))


def a_leaf():
    pass


def b_leaf():
    pass


def a():
    a_leaf()


def b():
    b_leaf()


def calls():
    """Frames that last for nanoseconds, and take each other's places."""
    for _ in until_the_end():
        for _ in range(10000):
            a()
            b()


def hog():
    while True:
        sum(range(1000))


def gil():
    start(hog)
    for _ in until_the_end():
        time.sleep(0.01)


def fresh_code():
    """Each function is freed before the next is made, which then gets its address."""
    for turn, _ in enumerate(until_the_end()):
        scope = {"time": time}
        source = "\n" * (turn % 50 // 10) + f"def f{turn % 50:02}(): time.sleep(0.03)"
        exec(compile(source, "made", "exec"), scope)
        scope.popitem()[1]()


def shares():
    """Periodic at the sampler's own mean interval."""

    def sleep_to(phase):
        time.sleep((phase - time.monotonic()) % 0.01)

    def short():
        sleep_to(0.002)

    def long():
        sleep_to(0)

    for _ in until_the_end():
        short()
        long()


def by_fork():
    time.sleep(600)


def by_spawn():
    time.sleep(600)


def by_forkserver():
    time.sleep(600)


def by_thread(forked):
    multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,), daemon=True).start()
    forked.set()
    never.acquire()


def as_rank():
    join(1, 2)
    time.sleep(600)


def workers():
    ways = {"fork": by_fork, "spawn": by_spawn, "forkserver": by_forkserver}
    pids = {}
    for way, target in [*ways.items(), ("spawn", as_rank)]:
        worker = multiprocessing.get_context(way).Process(target=target, daemon=True)
        worker.start()
        pids[target.__name__] = worker.pid
    forked = threading.Event()
    start(by_thread, forked)
    forked.wait()  # or the child could inherit the pipes of the shell
    late = (
        f"sleep 0.5; exec {sys.executable} -c 'import os\ndef by_exec(): os.read(0, 1)\nby_exec()'"
    )
    with subprocess.Popen(["sh", "-c", late], stdin=subprocess.PIPE) as shell:
        ready(**pids, by_exec=shell.pid)
        os.read(0, 1)


def crowd():
    threading.stack_size(1 << 18)
    for _ in range(64):
        multiprocessing.get_context("fork").Process(target=by_fork, daemon=True).start()
    for _ in range(500):
        start(recursive, 10)
    ready()
    os.read(0, 1)


def churn():
    """Threads, forks, execs and exits, each of which must end as it would unrecorded."""
    rounds = 0

    def work(results, depth):
        return work(results, depth - 1) if depth else results.append(sum(range(20000)))

    for _ in until_the_end():
        results = []
        threads = [threading.Thread(target=work, args=(results, i * 9)) for i in range(12)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert results == [199990000] * 12
        children = {}
        for way in range(4):
            pid = os.fork()
            if pid:
                children[pid] = -9 if way == 3 else way
                continue
            time.sleep(rounds % 8 * 0.02)
            if way == 1:
                os.execl("/bin/sh", "sh", "-c", "sleep 0.02; exit 1")
            if way == 2:
                os.execl(sys.executable, "python", "-S", "-c", "raise SystemExit(2)")
            if way == 3:
                os.kill(os.getpid(), 9)
            os._exit(0)
        for pid, status in children.items():
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == status
        rounds += 1
    print(rounds)


def varied():
    """More stacks than a small table holds, and then one that stays."""

    def branch(bits):
        if bits == 1:
            return time.sleep(0.002)
        if bits & 1:
            return branch(bits >> 1)
        return branch(bits >> 1)

    for _ in until_the_end():
        branch(int.from_bytes(os.urandom(8), "big") | 1 << 64)
    start(recursive, 100)
    time.sleep(600)


def undumpable():
    set_dumpable = 4
    ctypes.CDLL(None).prctl(set_dumpable, 0, 0, 0, 0)
    ready()
    os.read(0, 1)


if __name__ == "__main__":
    join(0, 2 if sys.argv[1] == "workers" else 1)
    globals()[sys.argv[1]]()
