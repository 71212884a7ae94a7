"""All rendered files together: their folders, their definitions and the models they make up."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from annolint.linking import Linker, Namespace, Target
from annolint.outline import Definition, leaves_first
from annolint.site.evidence import Evidence, Module, Run
from annolint.site.links import complete_links
from annolint.site.page import Place
from annolint.site.source_page import Rendered

_MAX_SKETCH_DEPTH = 6


class Group(NamedTuple):
    """A folder of source files. It gets an overview page."""

    directory: Path
    name: str
    folder: str
    files: list[Rendered]


class Stop(NamedTuple):
    level: int
    file: Rendered
    definition: Definition


class Library:
    def __init__(self, files: Sequence[Rendered], evidence: Evidence) -> None:
        self._linker = Linker(file.namespace for file in files)
        self._evidence = evidence
        self._by_path = {os.path.realpath(file.file.path): file for file in files}
        self._files = {file.namespace.path: file for file in files}
        steps = leaves_first([(file.outline, file.namespace) for file in files])
        self._steps = {step.definition.key: (rank, step) for rank, step in enumerate(steps)}
        self._sketches: dict[Place, tuple[Module, ...]] = {}

    def _place(self, target: Target) -> Place:
        return self._files[target.namespace.path].place(target.name)

    def link(self, html: str, namespace: Namespace, origin: str) -> str:
        def locate(name: str, anywhere: bool) -> Place | None:
            target = self._linker.find(name, namespace)
            if anywhere and not target:
                target = self._linker.find_anywhere(name, namespace)
            return self._place(target) if target else None

        return complete_links(html, origin, locate)

    def defining(self, module: Module) -> Rendered | None:
        file = self._by_path.get(module.path or "")
        return file if file and module.class_name in file.anchors else None

    def leaves_first(self, group: Group) -> list[Stop]:
        """The group's model code and all that it uses, wherever that is defined."""
        files = [file for file in group.files if file.outline.is_model_file] or group.files
        pending = [found.key for file in files for found in file.outline.definitions]
        reached: dict[int, Stop] = {}
        while pending:
            rank, step = self._steps[pending.pop()]
            if rank not in reached:
                reached[rank] = Stop(step.level, self._files[step.definition.path], step.definition)
                pending += (used.key for used in step.uses)
        return [reached[rank] for rank in sorted(reached)]

    def measured_models(self, group: Group) -> dict[Run, list[Module]]:
        """By run, the outermost modules that the group defines; one for each class."""
        folders = {file.file.folder for file in group.files}

        def outermost(module: Module) -> Iterator[Module]:
            file = self.defining(module)
            if file is None:
                for child in module.children:
                    yield from outermost(child)
            elif file.file.folder in folders:
                yield module

        found: dict[Run, dict[str, Module]] = {}
        for run, root in self._evidence.models:
            for module in outermost(root):
                found.setdefault(run, {}).setdefault(module.class_name, module)
        return {run: _unheld(list(modules.values())) for run, modules in found.items()}

    def sketched_models(self, group: Group) -> list[Module]:
        """With no run: the model classes that no other one holds, as `__init__` builds them."""
        models = [
            self._sketch("", Target(file.namespace, name), 0)
            for file in group.files
            for name in file.namespace.members
            if f"{name}.forward" in file.anchors
        ]
        return _unheld([model for model in models if model.children])

    def _sketch(self, name: str, target: Target, depth: int) -> Module:
        place = self._place(target)
        if place not in self._sketches and depth < _MAX_SKETCH_DEPTH:
            self._sketches[place] = ()  # A class may hold another of its own kind.
            self._sketches[place] = tuple(self._parts(target, depth))
        path = os.path.realpath(target.namespace.path)
        return Module(name, target.name, path, children=self._sketches.get(place, ()))

    def _parts(self, owner: Target, depth: int) -> Iterator[Module]:
        for attribute, classes in owner.namespace.members.get(owner.name, {}).items():
            for name in dict.fromkeys(classes):
                target = self._linker.find(name, owner.namespace)
                if target and self._linker.find(f"{name}.forward", owner.namespace):
                    yield self._sketch(attribute, target, depth + 1)
                elif "nn" in name.split(".") and not name.endswith(("List", "Dict", "Parameter")):
                    yield Module(attribute, name.rpartition(".")[2])


def _unheld(models: list[Module]) -> list[Module]:
    held = {
        (part.path, part.class_name)
        for model in models
        for part in model.walk()
        if part.class_name != model.class_name
    }
    return [model for model in models if (model.path, model.class_name) not in held]
