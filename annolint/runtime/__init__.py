"""What runs inside the user's process: standard library only, on Python 3.10 or newer.

`inject` gets `instrument`'s probes into the watched files, `tracer` tracks calls and hands each
hit to the plan's recorders (`judge`, `crash`, `modules`), and those write to a `journal`.
"""
