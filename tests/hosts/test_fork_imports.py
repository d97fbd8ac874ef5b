import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys, threading, time
import opwright as ow

importing, parent = threading.Event(), os.getpid()

def linger(event, arguments):
    if event == "exec" and arguments[0].co_filename.endswith(sys.argv[1]) and os.getpid() == parent:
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


@pytest.mark.parametrize("module", ["_tanh.py", "encodings/ascii.py"])
def test_a_child_can_call_the_op_that_another_thread_was_importing(module):
    subprocess.run([sys.executable, "-W", "ignore", "-c", SCRIPT, module], check=True)
