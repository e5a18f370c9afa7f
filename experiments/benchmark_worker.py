"""One job of the benchmark through Python, under whichever release is on the path."""

import json
import sys
from pathlib import Path

import rtmpt_jax as rtmpt


def tree_model(name: str, restrictions: list[str]):
    model = rtmpt.Model.from_file(name) if Path(name).exists() else rtmpt.Model.builtin(name)
    return model.restrict(*restrictions)


if __name__ == "__main__":
    command, inputs, options, out = json.loads(sys.argv[1])
    if command == "compare":
        print(rtmpt.compare(*map(rtmpt.load, inputs), **options))
    elif command == "report":
        rtmpt.write_report(rtmpt.load(inputs[0]), Path(inputs[0], "report.html"))
    elif command == "orders":
        trials, *names = inputs
        restrictions = options.pop("restrict")
        models = {name: tree_model(name, restrictions) for name in names}
        orders = rtmpt.compare_orders(models, trials, progress=False, **options)
        print(orders)
        sys.exit(0 if orders.converged else 3)
    else:
        model, trials = inputs
        if command == "fit":
            model = tree_model(model, options.pop("restrict", []))
        fit = getattr(rtmpt, command)(model, trials, progress=False, **options)
        print(fit)
        fit.write(out)
        sys.exit(0 if fit.converged else 3)
