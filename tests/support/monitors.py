"""Runs a command that prints links to a Prometheus, and asks that Prometheus."""

import json
import re
from functools import cached_property
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

from runs import Command, wait_until


class Monitor(Command):
    @cached_property
    def links(self):
        def printed():
            assert self.process.poll() is None, self.stdout + self.stderr
            return re.search(r"^Scaling: \S+\n", self.stdout, re.MULTILINE)

        wait_until(printed, "the links")
        return dict(line.split(": ") for line in self.stdout.splitlines())

    @property
    def port(self):
        return urlsplit(self.links["Prometheus"]).port

    def page(self, title):
        return urlopen(self.links[title])

    def api(self, path, **query):
        with urlopen(f"{self.links['Prometheus']}/api/v1/{path}?{urlencode(query)}") as answer:
            return json.load(answer)["data"]

    def samples(self, query):
        """Each series' labels, with its value."""
        found = self.api("query", query=query)["result"]
        return [(item["metric"], float(item["value"][1])) for item in found]

    def values(self, query, *labels):
        return {tuple(own.get(n) for n in labels): value for own, value in self.samples(query)}

    def until_labels(self, query, label, wanted):
        wait_until(
            lambda: {text for (text,) in self.values(query, label)} == wanted,
            f"{wanted} in {query}",
        )
