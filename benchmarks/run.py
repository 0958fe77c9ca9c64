"""Times hf_vqa against its peers: `python benchmarks/run.py [NAME...] [--json] [--quick] [--out FILE]`.

Each benchmark runs the product and its peer in turns, in one process, on the same threads and inputs, after a warm-up.
They use a GPU if there is one; set CUDA_VISIBLE_DEVICES= to keep them on the CPU. The results go to this machine's
file in benchmarks/results/. docs/performance.md has the method.
"""

import argparse
import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import recording

BENCHMARKS = {  # each function takes `quick`, and returns `recording.Results`
    "train": "throughput.train",
    "infer": "throughput.infer",
    "photo": "latency.photo",
    "follow-up": "latency.follow_up",
    "sheet": "latency.sheet",
    "evidence": "latency.evidence",
    "extract": "latency.extract",
    "kmnet": "throughput.kmnet",
    "kmnet-batching": "kmnet_batching.run",
    "scale": "scale.run",
    "score": "score.run",
    "generate": "generate.run",
    "prepare-gqa": "prepare_gqa.run",
    "commands": "commands.run",
    "interfaces": "interfaces.run",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--json", action="store_true", help="end with one line of JSON that has every figure")
    parser.add_argument("--quick", action="store_true", help="small inputs: a check that it runs, not a measurement")
    parser.add_argument("--out", type=Path, metavar="FILE", help="save the results here, even those of --quick")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    os.environ.setdefault("TQDM_DISABLE", "1")
    results = {}
    for name in options.names or BENCHMARKS:
        if len(options.names) == 1:
            module, function = BENCHMARKS[name].split(".")
            results[name] = recording.as_data(getattr(import_module(module), function)(options.quick))
            if options.out or not options.quick:
                print(f"Saved in {recording.save(name, results[name], options.out)}", file=sys.stderr)
        else:  # a process each, so that none inherits another's caches or memory
            passed = ["--quick"] * options.quick + ["--out", options.out] * bool(options.out)
            printed = subprocess.check_output([sys.executable, Path(__file__), name, "--json", *passed])
            results |= json.loads(printed.splitlines()[-1])
        print(name, *recording.lines(results[name]), sep="\n", flush=True)
    if options.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
