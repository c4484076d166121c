"""What `pyproject.toml` and the files in `deploy/` declare agrees with what the program needs."""

import ast
import re
import sys
import tomllib
from importlib import metadata

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT


def requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    return [Requirement(line) for group in groups for line in group]


def imported_modules():
    for path in [*ROOT.glob("stream/**/*.py"), *ROOT.glob("state/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_every_imported_package_is_declared():
    modules = {name.partition(".")[0] for name in imported_modules()} - sys.stdlib_module_names
    modules.discard("compression")  # standard from Python 3.14 on
    owners = {**metadata.packages_distributions(), "backports": ["backports.zstd"]}  # not installed on 3.14
    # An extra that is not installed goes by its module's name.
    needed = {canonicalize_name(owners.get(module, [module])[0]) for module in modules}
    assert needed - {canonicalize_name(each.name) for each in requirements()} == {"phrasetide"}


def test_every_requirement_has_a_lowest_version():
    assert [each.name for each in requirements() if ">=" not in str(each.specifier)] == []


def test_compose_creates_every_topic_before_the_miner_starts():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text("utf-8"))["services"]
    miner = services["phrasetide"]
    used = re.findall(r"kafka://\S+/(\w+)", " ".join(miner["environment"].values()))
    assert sorted(used) == sorted(re.findall(r"--topic (\w+)", services["topics"]["command"][0]))
    assert miner["depends_on"]["topics"]["condition"] == "service_completed_successfully"


def test_ray_containers_get_their_token_in_the_way_that_kuberay_copies():
    """The init container that KubeRay gives a worker has the worker's `env`, but not its `envFrom`."""
    *_, cluster = yaml.safe_load_all((ROOT / "deploy/kuberay.yaml").read_text("utf-8"))
    for group in [cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]]:
        for container in group["template"]["spec"]["containers"]:
            assert {"RAY_AUTH_MODE", "RAY_AUTH_TOKEN"} <= {variable["name"] for variable in container["env"]}
