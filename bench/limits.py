"""Each op of a training step beside the machine's limit."""

from convolution import Row, grouped, limits_of, print_rates
from harness import Bench, print_table
from networks import BATCHES

SMALLEST_SHARE = 0.02  # of the step; lesser ops are listed together


def seconds_of(rows: list[Row]) -> float:
    return sum(float(row["seconds"]) for row in rows)


def table_row(model: str, op: str, rows: list[Row]) -> list[str]:
    limits = [limits_of(row) for row in rows]
    limit, taken = sum(map(max, limits)), seconds_of(rows)
    by_fma = sum(fma for fma, memory in limits if fma > memory)
    bound = "FMA" if by_fma > 0.8 * limit else "memory" if by_fma < 0.2 * limit else "both"
    figures = [f"{1e3 * taken:.4g}", f"{1e3 * limit:.4g}", f"{limit / taken:.0%}"]
    return [model, op, *figures, bound if limit else ""]


def table(bench: Bench, precision: str = "fp32") -> None:
    lines = []
    for model, batch in BATCHES.items():
        if bench.models and model not in bench.models:
            continue
        rows = bench.program("limits", model, batch, 3, precision)
        print_rates(model, rows[0])
        rest = []
        ops = grouped(rows, lambda row: row["op"])
        for op in sorted(ops, key=lambda op: -seconds_of(ops[op])):
            if seconds_of(ops[op]) < SMALLEST_SHARE * seconds_of(rows):
                rest += ops[op]
            else:
                lines.append(table_row(model, op, ops[op]))
        lines += [table_row(model, "the rest", rest), table_row(model, "the step", rows)]
        # Inference folds batch norm into the filters.
        forward = [row for row in rows if row["way"] == "forward" and row["op"] != "batchnorm"]
        lines.append(table_row(model, "forward, without batch norm", forward))
    print_table(["Model", "Op", "ms", "Limit", "Share", "Set by"], lines)
