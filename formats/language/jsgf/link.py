"""Resolve a grammar's references and imports, and check that it is finite-state."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.language.digraph import label_strong_components
from dmhmm.formats.language.jsgf import syntax
from dmhmm.formats.language.jsgf.syntax import Reference, Rule, parse_grammar

MAX_NESTING = 200
_SUFFIXES = (".gram", ".jsgf")
_MAX_SUGGESTIONS = 20


class LinkedGrammar(NamedTuple):
    path: Path
    active: list[Rule]
    #: Maps (referring rule, reference name) to the resolved rule.
    targets: dict[tuple[Rule, str], Rule]
    #: Every file that was read.
    source_paths: list[Path]


class _GrammarFile(NamedTuple):
    path: Path
    name: str
    imports: list[Reference]
    rules: dict[str, Rule]


class _RuleUse(NamedTuple):
    caller: Rule
    callee: Rule
    line: int
    #: Whether the reference is in tail position.
    is_tail: bool


def link_grammar(path: Path) -> LinkedGrammar:
    """Resolve every reference in the file, and in the imported rules that it reaches."""
    loader = _GrammarLoader(path)
    rules = list(loader.root.rules.values())
    active = [rule for rule in rules if rule.public]
    if not active:
        raise InputError(f"{path}: no rule is public; write 'public' before the top-level rule")
    targets, uses, errors = {}, [], list[str]()
    seen = set(rules)
    for rule in rules:  # grows as imported rules are reached
        file = loader.rule_files[rule]
        for reference, is_tail in _iterate_references(rule, file.path):
            found = loader.resolve_reference(file, reference)
            if len(found) != 1:
                suggest = len(errors) < _MAX_SUGGESTIONS
                cause = _describe_unresolved(reference.name, found, file, suggest)
                errors.append(f"{file.path}:{reference.line}: {cause}")
                continue
            targets[rule, reference.name] = callee = found[0]
            uses.append(_RuleUse(rule, callee, reference.line, is_tail))
            if callee not in seen:
                seen.add(callee)
                rules.append(callee)
    raise_if_errors(f"{path}: some rules cannot be found:", list(dict.fromkeys(errors)))
    _check_recursion(rules, uses, loader)
    return LinkedGrammar(path, active, targets, [file.path for file in loader.files.values()])


class _GrammarLoader:
    """Loads and caches grammar files, so that imports may be circular."""

    def __init__(self, path: Path) -> None:
        self.rule_files: dict[Rule, _GrammarFile] = {}
        self.files: dict[Path, _GrammarFile] = {}
        self.root = self._load_file(path)
        self._check_imports(self.root)

    def resolve_reference(self, file: _GrammarFile, reference: Reference) -> list[Rule]:
        """Return the candidate rules for `reference`. A local rule shadows imported ones."""
        grammar, _, name = reference.name.rpartition(".")
        if reference.name in file.rules:
            return [file.rules[reference.name]]
        if grammar in (file.name, file.name.rpartition(".")[2]) and name in file.rules:
            return [file.rules[name]]
        sources = [
            package
            for package, _, rule in (imported.name.rpartition(".") for imported in file.imports)
            if rule in (name, "*") and grammar in ("", package, package.rpartition(".")[2])
        ]
        found = [self._find_public_rule(file, source, name) for source in sources or [grammar]]
        return list(dict.fromkeys(rule for rule in found if rule))

    def _find_public_rule(self, file: _GrammarFile, grammar: str, name: str) -> Rule | None:
        other = self._find_grammar(file, grammar)
        rule = other.rules.get(name) if other else None
        return rule if rule and rule.public else None

    def _find_grammar(self, file: _GrammarFile, grammar: str) -> _GrammarFile | None:
        """Look for a.b as a/b.gram, a.b.gram or b.gram, beside this file or the first one."""
        parts = grammar.split(".")
        if not all(parts) or "/" in grammar or "\\" in grammar:
            return None
        parents = file.path.absolute().parents
        package_root = parents[min(file.name.count("."), len(parents) - 1)]
        for directory in (file.path.parent, self.root.path.parent, package_root):
            for stem in ("/".join(parts), grammar, parts[-1]):
                for suffix in _SUFFIXES:
                    if os.path.isfile(path := directory / (stem + suffix)):  # noqa: PTH113
                        return self._load_file(path)
        return None

    def _load_file(self, path: Path) -> _GrammarFile:
        key = path.resolve()
        if key not in self.files:
            name, imports, rules = parse_grammar(path)
            file = self.files[key] = _GrammarFile(path, name, imports, {})
            errors = []
            for rule in rules:
                self.rule_files[rule] = file
                if rule.name in ("NULL", "VOID"):
                    errors.append(f"{path}:{rule.line}: <{rule.name}> is built in")
                elif (first := file.rules.setdefault(rule.name, rule)) is not rule:
                    errors.append(f"{path}:{rule.line}: <{rule.name}> is also on line {first.line}")
            raise_if_errors(f"{path}: rule names must be unique:", errors)
        return self.files[key]

    def _check_imports(self, file: _GrammarFile) -> None:
        errors = []
        for imported, line in file.imports:
            grammar, _, name = imported.rpartition(".")
            if not grammar:
                errors.append(f"{file.path}:{line}: write <GRAMMAR.RULE> or <GRAMMAR.*>")
            elif not self._find_grammar(file, grammar):
                expected = grammar.rpartition(".")[2] + _SUFFIXES[0]
                errors.append(f"{file.path}:{line}: <{imported}> needs {expected} beside this file")
            elif name != "*" and not self._find_public_rule(file, grammar, name):
                errors.append(f"{file.path}:{line}: {grammar} has no public rule <{name}>")
        raise_if_errors(f"{file.path}: some imports cannot be found:", errors)


def _iterate_references(rule: Rule, path: Path) -> Iterator[tuple[Reference, bool]]:
    """Yield (reference, whether it is in tail position) for each reference in `rule`, in order."""
    pending = [(rule.body, True, 0)]
    while pending:
        node, is_tail, depth = pending.pop()
        if depth > MAX_NESTING:
            raise InputError(
                f"{path}:{rule.line}: <{rule.name}> nests more than {MAX_NESTING} deep, the limit; "
                "move inner expansions into separate rules"
            )
        match node:
            case Reference():
                yield node, is_tail
            case syntax.Concatenation(parts):
                for index, part in enumerate(parts[::-1]):
                    pending.append((part, is_tail and index == 0, depth + 1))
            case syntax.Alternation(branches):
                pending += [(body, is_tail, depth + 1) for body, _ in branches[::-1]]
            case syntax.Repeat(body):
                pending.append((body, False, depth + 1))
            case syntax.Tagged(body):
                pending.append((body, is_tail, depth + 1))


def _describe_unresolved(name: str, found: list[Rule], file: _GrammarFile, suggest: bool) -> str:
    if found:
        return f"<{name}> is imported from several grammars; write <GRAMMAR.{name}>"
    matches = get_close_matches(name, [*file.rules, "NULL", "VOID"], n=1) if suggest else []
    hint = f"did you mean <{matches[0]}>?" if matches else "define it, or import a public rule"
    return f"<{name}> is not defined; {hint}"


def _check_recursion(rules: list[Rule], uses: list[_RuleUse], loader: _GrammarLoader) -> None:
    indices = {rule: index for index, rule in enumerate(rules)}
    edges = [(indices[use.caller], indices[use.callee]) for use in uses]
    component = label_strong_components(len(rules), edges)
    errors = [
        f"{loader.rule_files[caller].path}:{line}: <{caller.name}> "
        + f"has a non-tail reference to <{callee.name}>"
        + ("" if callee is caller else ", which leads back to it")
        for caller, callee, line, is_tail in uses
        if not is_tail and component[indices[caller]] == component[indices[callee]]
    ]
    raise_if_errors(
        f"{loader.root.path}: left or embedded recursion is not supported; "
        "make each recursive reference the last item of its rule, or use + or *:",
        errors,
    )
