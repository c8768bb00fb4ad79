"""hdm gradcheck"""

from argparse import Namespace

from hdm.checks.formulas import EXAMPLE, worked_examples
from hdm.checks.gradcheck import gradcheck
from hdm.cli.output import show, table


def run(options: Namespace) -> int:
    report = gradcheck(
        tolerance=options.tolerance, random_state=options.seed, verbose=not options.quiet, backend=options.backend
    )
    examples, failed = worked_examples(), sum(not row.passed for row in report.comparisons)
    rows = [("", "as printed", "finite differences", "")]
    rows += [
        (name, f"{printed:+.6f}", f"{found:+.6f}", "the paper's sign is wrong" * (printed * found < 0))
        for name, printed, found in examples
    ]
    verdict = (
        f"{failed} of {len(report.comparisons)} comparisons FAILED"
        if failed
        else f"All {len(report.comparisons)} comparisons passed"
    )
    result = {
        "passed": report.passed,
        "comparisons": [row._asdict() | {"passed": row.passed} for row in report.comparisons],
        "formulas": [example._asdict() for example in examples],
    }
    show(
        options.json,
        result,
        f"{report if options.all else report.condensed()}\n\ndL/ds for {EXAMPLE}:\n{table(rows)}\n\n{verdict}.",
    )
    return 1 if failed else 0
