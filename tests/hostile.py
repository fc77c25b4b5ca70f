"""Pieces that, repeated, make a careless pattern backtrack: each nearly starts a match again and again."""

SEEDS = (
    *"a 1 _ - . , : = # ' \" > < \\ é 中 a1 1. 1: 1, a- 0x id to: <<a =a f0 1h 1m".split(),
    *(" ", "\n", "\t", " #", " # ", "# \n", "1 ", "a ", "sleep ", "sed -a ", "tool ", "no ", "sh: ", "time ", "line "),
    *("request id ", "exit code ", "status ", "<<a\n", ", '", "2024-01-01 ", "aaaaaaaa-", "step ", "aA"),
    *("kwargs {", "kwargs {a", "  ", "tmp", "a = ", "cd ", "still ", "state ", "is ", '"a', "}, ", "\n 1. ", "a/1"),
)
