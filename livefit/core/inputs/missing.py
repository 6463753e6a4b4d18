"""The spellings of "no reading", in lower case. A spreadsheet's errors are among them."""

MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "null", "(null)", "none", "nil"),
    *("<na>", "missing", "\\n", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", "."),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"),
)
# Among words these are words: a treatment may be "none", and a setting "+" or "-".
MISSING_LEVELS = set(MISSING) - {"none", "nil", "-"}
FAULTS = MISSING_LEVELS | {"unavailable", "unknown", "error", "err"}  # As sensors report them.
