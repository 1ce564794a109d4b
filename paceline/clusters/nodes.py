"""How any node gets Paceline and starts Ray, and how the head starts Prometheus."""

import json
import shlex
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from paceline_base.errors import InputError
from paceline_services.dashboards.head import RAY_PORT, RUN_LINKS, START_COMMAND
from paceline_services.monitoring.run_links import RUN_LINKS_VARIABLE
from paceline_services.planning.config import REQUIRE_GPU_VARIABLE

SYSTEM_PACKAGES = (
    "libegl1 libgl1 libgl1-mesa-dri libosmesa6 redis-server prometheus python3-venv rsync "
    "gcc libc6-dev python3-dev"  # torch.compile builds with these at run time.
)
_NODE_VENV = "~/paceline-venv"
_NODE_SOURCE = "~/paceline-source"
# Debian's package would start a Prometheus of its own, which listens on every address.
_NO_PROMETHEUS_SERVICE = "command -v prometheus || sudo systemctl mask prometheus || true"


def installed_source() -> Path:
    """Returns the checkout or wheel that this Paceline came from."""
    checkout = Path(__file__).resolve().parents[2]
    if (checkout / "constraints.txt").exists() and (checkout / "pyproject.toml").exists():
        return checkout
    origin = urlsplit(
        json.loads(distribution("paceline").read_text("direct_url.json") or "{}").get("url", "")
    )
    if origin.scheme == "file" and (path := Path(unquote(origin.path))).exists():
        return path
    raise InputError(
        "Cannot find the checkout or wheel that Paceline was installed from. "
        "Give it with --source, or use --venv."
    )


def _quoted(path: str) -> str:
    """Quotes a path as one word for the node's shell, which alone knows what `~` is."""
    if "\n" in path or not path.startswith(("/", "~/")):
        raise InputError(f"{path!r} must be one absolute path on the nodes, or begin with ~/.")
    return f'"$HOME"/{shlex.quote(path[2:])}' if path.startswith("~/") else shlex.quote(path)


def _installation(source: Path) -> dict[str, Any]:
    if source.suffix == ".whl" and source.is_file():
        mount = f"{_NODE_SOURCE}/{source.name}"
        # Ray refuses to join nodes whose versions of it differ.
        pins = (
            f"{name}=={distribution(name).version.partition('+')[0]}" for name in ("ray", "torch")
        )
        options = " ".join(pins)
    elif (source / "pyproject.toml").is_file():
        mount, options = _NODE_SOURCE, f"-c {_quoted(_NODE_SOURCE + '/constraints.txt')}"
    else:
        raise InputError(f"{source} is neither a checkout of Paceline nor a wheel. Check --source.")
    venv = _quoted(_NODE_VENV)
    apt = "sudo DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600"
    return {
        "file_mounts": {mount: str(source.absolute())},
        "rsync_exclude": ["**/.git", "**/.git/**"],
        "rsync_filter": [".gitignore"],
        "setup_commands": [
            _NO_PROMETHEUS_SERVICE,
            f"{apt} update && {apt} install -y --no-install-recommends {SYSTEM_PACKAGES}",
            f"python3 -m venv {venv}",
            f"{venv}/bin/pip install {options} {_quoted(mount + '[all]')}",
            # The version may be the same when the code is not.
            f"{venv}/bin/pip install --force-reinstall --no-deps {_quoted(mount)}",
        ],
    }


def node_sections(
    source: Path | None,
    venv: str | None,
    head_packages: str = "",
    checkpoint_root: str | None = None,
    head_has_gpu: bool = False,
) -> dict[str, Any]:
    """Returns the sections of a cluster file that set up its nodes. With `venv`, the nodes already
    have that environment, and nothing is installed."""
    sections: dict[str, Any] = (
        {"setup_commands": []} if venv else _installation(source or installed_source())
    )
    programs = f"{_quoted(venv or _NODE_VENV)}/bin"
    profile = f'export PATH={programs}:"$PATH" RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0'
    profile += f" {RUN_LINKS_VARIABLE}={_quoted(RUN_LINKS)}"
    if checkpoint_root:
        profile += f" PACELINE_CHECKPOINT_ROOT={shlex.quote(checkpoint_root)}"
    hook = ". ~/.paceline-profile"
    sections["setup_commands"] += [
        f"printf '%s\\n' {shlex.quote(profile)} > ~/.paceline-profile",
        # First, since a .bashrc usually returns early in a shell that is not interactive.
        f"touch ~/.bashrc; grep -qxF '{hook}' ~/.bashrc || "
        f"{{ {{ echo '{hook}'; cat ~/.bashrc; }} > ~/.bashrc.new && cat ~/.bashrc.new > ~/.bashrc "
        "&& rm ~/.bashrc.new; }",
    ]
    on_head = [f"{programs}/pip install {head_packages}"] if head_packages and not venv else []
    if head_has_gpu:
        on_head.append(f"echo 'export {REQUIRE_GPU_VARIABLE}=1' >> ~/.paceline-profile")
    start = f"{hook}; ulimit -n 65536 2>/dev/null; "
    return sections | {
        "head_setup_commands": on_head,
        "head_start_ray_commands": [
            f"{hook}; ray stop",
            # Under the newer autoscaler, the local provider never starts its workers.
            f"{start}RAY_enable_autoscaler_v2=0 ray start --head --port={RAY_PORT} "
            "--include-dashboard=false --autoscaling-config=~/ray_bootstrap_config.yaml",
            f"{hook}; {START_COMMAND}",
        ],
        "worker_start_ray_commands": [
            f"{hook}; ray stop",
            f"{start}ray start --address=$RAY_HEAD_IP:{RAY_PORT}",
        ],
    }
