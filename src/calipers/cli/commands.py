"""What each subcommand does. The docstrings are its help."""

from __future__ import annotations

from argparse import Namespace

from calipers.tasks import get_task


def measure(arguments: Namespace) -> int:
    """Outline and measure images."""
    from calipers.batch import Settings, list_inputs, measure_batch
    from calipers.outputs.saving import DEFAULT_SAVE, parse_save
    from calipers.tasks.task import Prompts

    task = get_task(arguments.task)
    settings = Settings(
        out=arguments.out,
        save=parse_save(DEFAULT_SAVE if arguments.save is None else arguments.save, task),
        spacing_mm=arguments.spacing,
        spacing_csv=arguments.spacing_csv,
        exams=arguments.exams,
        prompts=Prompts(seeds=tuple(arguments.seed), age_days=arguments.age),
        device=arguments.device,
    )
    bundle = task.bundle(arguments.model)
    summary = measure_batch(task, bundle, list_inputs(task, arguments.inputs, arguments.out), settings)
    print(summary)
    return 1 if summary.statuses["error"] else 0


def train(arguments: Namespace) -> int:
    """Train a new bundle on labelled images."""
    bundle = get_task(arguments.task).bundle(arguments.model)
    options = {"epochs": arguments.epochs, "minutes": arguments.minutes, "device": arguments.device}
    overrides = {key: value for key, value in options.items() if value is not None} | dict(arguments.set)

    from calipers.training.recipes import train_bundle

    train_bundle(bundle, arguments.data, arguments.out, arguments.recipe, overrides)
    return 0


def evaluate(arguments: Namespace) -> int:
    """Score one or more models on labelled images."""
    from calipers.evaluation import evaluate_models, format_comparison

    task = get_task(arguments.task)
    bundles = [task.bundle(name) for name in arguments.model or [None]]
    print(format_comparison(evaluate_models(task, arguments.data, bundles, arguments.out, arguments.device)))
    print(f"Tables and plots: {arguments.out}")
    return 0


def serve(arguments: Namespace) -> int:
    """Start a MONAI Label server for annotation."""
    from calipers.apps.serve import serve as start_server

    start_server(
        arguments.task,
        arguments.studies,
        host=arguments.host,
        port=arguments.port,
        models=arguments.model,
        spacing_mm=arguments.spacing,
        spacing_csv=arguments.spacing_csv,
    )
    return 0


def graphs(arguments: Namespace) -> int:
    """Export a bundle's networks to ONNX, beside its weights."""
    from calipers.bundles.bundle import Bundle
    from calipers.bundles.graphs import write_graphs

    bundle = Bundle.read(arguments.bundle)
    write_graphs(bundle)
    print(f"Graphs: {bundle.weights_path.parent}")
    return 0
