import subprocess
import sys

SCRIPT = """
import os, signal, sys, threading, time
import opwright as ow

importing = threading.Event()

def linger(event, arguments):
    if event == "exec" and arguments[0].co_filename.endswith("_tanh.py"):
        importing.set()
        time.sleep(0.2)

sys.addaudithook(linger)
threading.Thread(target=lambda: ow.ops.math.tanh(0.0)).start()
assert importing.wait(60)
if os.fork() == 0:
    signal.alarm(20)
    os._exit(int(ow.ops.math.tanh(0.0)))
sys.exit(os.wait()[1])
"""


def test_a_child_can_call_the_op_that_another_thread_was_importing():
    subprocess.run([sys.executable, "-W", "ignore", "-c", SCRIPT], check=True)
