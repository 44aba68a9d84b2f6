import tempfile
import threading
import unittest

import cleave
from common import COLLATZ, python, script

# It counts from its state up to `end`, and keeps that as the next state.
COUNTER = b"""{"format": "cleave", "functions": {"main": {
  "inputs": [{"name": "end", "dtype": "int64", "shape": []}, {"name": "at", "dtype": "int64", "shape": []}],
  "constants": [{"name": "one", "dtype": "int64", "data": 1}],
  "nodes": [{"op": "while", "inputs": ["at"], "state": ["n"], "outputs": ["last"],
             "cond": {"nodes": [{"op": "Less", "inputs": ["n", "end"], "outputs": ["more"]}], "outputs": ["more"]},
             "body": {"nodes": [{"op": "Add", "inputs": ["n", "one"], "outputs": ["next"]}], "outputs": ["next"]}}],
  "outputs": ["last"], "carried": [{"input": "at", "output": "last"}]}}}"""


class Iterate(unittest.TestCase):
    def test_it_yields_a_nodes_output_or_the_state_in_each_iteration(self) -> None:
        for reference in (False, True):
            session = cleave.Session(COLLATZ, reference=reference)
            self.assertEqual(list(session.iterate({"start": 6}, "x_next")), [3, 10, 5, 16, 8, 4, 2, 1])
            self.assertEqual(list(session.iterate({"start": 4}, "x")), [4, 2])
            self.assertEqual(list(session.iterate({"start": 1}, "x")), [])
            self.assertEqual(session.run({"start": 6})["steps"], 8)

    def test_a_bundle_yields_the_values_that_it_was_compiled_to_show(self) -> None:
        with tempfile.NamedTemporaryFile(suffix=".cleave") as file:
            python("-m", "cleave", "compile", COLLATZ, "--iterate", "x", "--iterate", "x_next", "-o", file.name)
            for session in cleave.Session(file.name), cleave.Session(file.name, stats=True):
                self.assertEqual(list(session.iterate({"start": 6}, "x_next")), [3, 10, 5, 16, 8, 4, 2, 1])
                self.assertEqual(next(session.iterate({"start": 0}, "x")), 0)
                self.assertEqual(list(session.iterate({"start": 4}, "x")), [4, 2])
                self.assertEqual(session.run({"start": 6})["steps"], 8)
                with self.assertRaisesRegex(cleave.Error, "cannot show 'half'.* --iterate half"):
                    session.iterate({"start": 6}, "half")

    def test_leaving_the_for_ends_an_endless_run(self) -> None:
        session = cleave.Session(COLLATZ)
        for count in session.iterate({"start": 0}, "n_next"):
            if count == 3:
                break
        self.assertEqual(session.run({"start": 27})["steps"], 111)

    def test_iterations_of_one_session_take_turns_with_each_other_and_with_runs(self) -> None:
        session = cleave.Session(COLLATZ)
        pairs = zip(session.iterate({"start": 8}, "x"), session.iterate({"start": 5}, "x"))
        self.assertEqual([(a, b, session.run({"start": b})["steps"]) for a, b in pairs],
                         [(8, 5, 5), (4, 16, 4), (2, 8, 3)])

    def test_the_state_advances_only_if_the_run_ends(self) -> None:
        stream = cleave.Session(COUNTER).stream()
        self.assertEqual(list(stream.iterate({"end": 2}, "next")), [1, 2])
        for _ in stream.iterate({"end": 3}, "next"):
            with self.assertRaisesRegex(cleave.Error, "in the middle of an iteration"):
                stream.run({"end": 9})
            break
        self.assertEqual(list(stream.iterate({"end": 4}, "next")), [3, 4])

    def test_another_thread_may_go_on_with_it(self) -> None:
        values = cleave.Session(COLLATZ).iterate({"start": 8}, "x")
        seen = [next(values)]
        thread = threading.Thread(target=seen.extend, args=(values,))
        thread.start()
        thread.join()
        self.assertEqual(seen, [8, 4, 2])

    def test_a_wrong_name_or_input_fails_at_once(self) -> None:
        session = cleave.Session(COLLATZ)
        with self.assertRaisesRegex(cleave.Error, "no loop's body has a value 'halve'. Did you mean 'half'"):
            session.iterate({"start": 6}, "halve")
        with self.assertRaisesRegex(cleave.Error, "no value is given for input 'start'"):
            session.iterate({}, "half")

    def test_a_timeout_ends_the_loop(self) -> None:
        with self.assertRaisesRegex(cleave.Error, "timeout"):
            for _ in cleave.Session(COLLATZ, timeout=0.1).iterate({"start": 0}, "x"):
                pass

    def test_ctrl_c_ends_the_loop_and_python_exits_with_a_run_paused(self) -> None:
        printed = script("""
            import os, signal, sys, threading, cleave
            signal.signal(signal.SIGINT, signal.default_int_handler)
            session = cleave.Session(sys.argv[1])
            paused = session.iterate({"start": 0}, "x")
            print(next(paused))
            try:
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                for _ in session.iterate({"start": 0}, "x"):
                    pass
            except KeyboardInterrupt:
                print("stopped")""", COLLATZ)
        self.assertEqual(printed.split(), ["0", "stopped"])
