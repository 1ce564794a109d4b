"""Writes settings as YAML that `reading` gives back unchanged."""

from typing import Any

import yaml

from paceline_services.planning.config import RunConfig


class _QuotingDumper(yaml.SafeDumper):
    """Quotes text that our reader, unlike YAML 1.1, would take for a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        ambiguous = (
            data[:1] in "+-.0123456789"
            or data.lower() in ("null", "true", "false")
            or data == "None"
        )
        return self.represent_scalar("tag:yaml.org,2002:str", data, "'" if ambiguous else None)


_QuotingDumper.add_representer(str, _QuotingDumper.represent_str)


def dump_yaml(tree: dict[str, Any]) -> str:
    return yaml.dump(tree, Dumper=_QuotingDumper, sort_keys=False)


def dump_config(config: RunConfig) -> str:
    return dump_yaml(config.used_settings())
