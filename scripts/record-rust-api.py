#!/usr/bin/env python3
"""Records a release's Rust API as code that uses all of it by its public paths.

    scripts/record-rust-api.py CHECKOUT_OF_THE_RELEASE

It writes `tests/released/api.rs` in `core` and `host-std`. Only this script reads rustdoc's JSON,
which is unstable (this is format 57, of Rust 1.95). Any stable compiler checks what it wrote.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
ROOT = Path(__file__).resolve().parent.parent
# A line is compiled under the first set of features that offers it.
CORE_FEATURES = ["", "alloc", "model-file", "std", "embedded-storage", "defmt", "alloc,defmt"]
HOST_FEATURES = ["", "mqtt", "candle"]
PRELUDE = """boxed::Box clone::Clone cmp::Eq cmp::Ord cmp::PartialEq cmp::PartialOrd convert::AsMut
    convert::AsRef convert::From convert::Into default::Default iter::Iterator marker::Copy
    marker::Send marker::Sized marker::Sync marker::Unpin ops::Fn ops::FnMut ops::FnOnce
    option::Option result::Result string::String vec::Vec""".split()
# Other crates' items are at their roots, but for those in these modules.
PUBLIC_MODULES = {"backprop", "nor_flash"}
# Traits that stable code cannot ask for.
IGNORED = {"Freeze", "UnsafeUnpin", "StructuralPartialEq", "Drop"}
# Traits with required items that rustdoc hides, so that no user implements them.
SEALED = {"Sum", "Machine", "HoldsHandles", "Tables", "Float"}
# What users write in place of a bound that is hidden.
STAND_INS = {"Held": "api::accumulator::Sum"}


class Unnameable(Exception):
    """A signature has an item with no public path."""


def variant(tagged: Json | str) -> tuple[str, Any]:
    return (tagged, None) if isinstance(tagged, str) else next(iter(tagged.items()))


def angled(parts: Iterable[str]) -> str:
    inside = ", ".join(parts)
    return f"<{inside}>" if inside else ""


class Crate:
    """One crate under one set of features. It spells types as a user would."""

    def __init__(self, doc: Json, core: "Crate | None") -> None:
        self.doc = doc
        self.index: dict[str, Json] = doc["index"]
        self.exports = sorted(self.walk(doc["root"], "api"), key=lambda export: export[0])
        self.public: dict[str, str] = dict(core.public) if core else {}
        for path, id in reversed(self.exports):
            self.public[self.defined_at(id)] = path
        # What stands for `Self`, for parameters (nothing, if hidden) and for an elided lifetime.
        self.names: dict[str, str] = {}
        self.elided = "'_"

    def item(self, id: int) -> Json:
        return self.index.get(str(id), {"inner": {"foreign": None}})

    def defined_at(self, id: int) -> str:
        return "::".join(
            self.doc["paths"].get(str(id), {"path": ["tallygrad", "(hidden)"]})["path"]
        )

    def walk(self, module: int, prefix: str) -> Iterator[tuple[str, int]]:
        for id in self.item(module)["inner"]["module"]["items"]:
            name, use = self.item(id)["name"], self.item(id)["inner"].get("use")
            if use and use["is_glob"]:
                assert use["source"] == "tallygrad_core", use
                continue
            if use:
                name, id = use["name"], use["id"]
            if "module" in self.item(id)["inner"]:
                yield from self.walk(id, f"{prefix}::{name}")
            else:
                yield f"{prefix}::{name}", id

    def name(self, id: int) -> str:
        path = self.defined_at(id)
        crate, *modules, name = path.split("::")
        if path in self.public:
            return self.public[path]
        if name in STAND_INS:
            return STAND_INS[name]
        if crate in ("core", "alloc", "std"):
            path = f"{modules[0]}::{name}"
            return name if path in PRELUDE else f"std::{path}"
        if crate in ("tallygrad", "tallygrad_core"):
            raise Unnameable(path)
        return path if PUBLIC_MODULES.intersection(modules) else f"{crate}::{name}"

    def parameters(self, id: int) -> list[Json]:
        inner = variant(self.item(id)["inner"])[1]
        return inner["generics"]["params"] if inner and "generics" in inner else []

    def is_hidden(self, parameter: Json) -> bool:
        """Whether its bound cannot be named, so that users leave it at its default."""
        try:
            self.bounds(parameter["kind"].get("type", {}).get("bounds", []))
        except Unnameable:
            return True
        return False

    def path(self, path: Json) -> str:
        hidden = sum(
            self.is_hidden(it)
            for it in self.parameters(path["id"])
            if it["kind"].get("type", {}).get("default")
        )
        return self.name(path["id"]) + self.arguments(
            path["args"], len(self.parameters(path["id"])) - hidden if hidden else None
        )

    def arguments(self, arguments: Json | None, most: int | None = None) -> str:
        if not arguments:
            return ""
        kind, it = variant(arguments)
        if kind == "parenthesized":
            outer, self.elided = self.elided, "'_"
            output = f" -> {self.type(it['output'])}" if it["output"] else ""
            inputs = ", ".join(map(self.type, it["inputs"]))
            self.elided = outer
            return f"({inputs}){output}"
        parts = []
        for kind, value in map(variant, it["args"][:most]):
            if kind == "lifetime":
                parts.append(self.elided if value == "'_" else value)
            else:
                parts.append(self.type(value) if kind == "type" else self.constant(value["expr"]))
        for constraint in it["constraints"]:
            kind, value = variant(constraint["binding"])
            rest = (
                f" = {self.type(value['type'])}"
                if kind == "equality"
                else f": {self.bounds(value)}"
            )
            parts.append(constraint["name"] + self.arguments(constraint["args"]) + rest)
        return angled(parts)

    def constant(self, expression: str) -> str:
        """A constant argument, which rustdoc gives as the source has it, or not at all."""
        expression = expression.strip("{ }")
        paths = [path for path, _ in self.exports if path.endswith(f"::{expression}")]
        if not paths and (expression == "_" or "::" in expression):
            raise Unnameable("a private constant")
        return f"{{ {paths[0]} }}" if paths else expression

    def bounds(self, bounds: list[Json]) -> str:
        def spell(kind: str, it: Any) -> str:
            if kind == "trait_bound":
                maybe = "?" if it["modifier"] == "maybe" else ""
                return self.binder(it) + maybe + self.path(it["trait"])
            return self.elided if it == "'_" else it

        return " + ".join(spell(*variant(bound)) for bound in bounds if "use" not in bound)

    def binder(self, it: Json) -> str:
        lifetimes = angled(parameter["name"] for parameter in it["generic_params"])
        return f"for{lifetimes} " if lifetimes else ""

    def type(self, type: Json) -> str:
        kind, it = variant(type)
        match kind:
            case "generic" if self.names.get(it) == "":
                raise Unnameable(f"the bound of {it}")
            case "primitive" | "generic":
                return self.names.get(str(it), "!" if it == "never" else str(it))
            case "resolved_path":
                return self.path(it)
            case "tuple":
                return f"({', '.join(map(self.type, it))}{',' * (len(it) == 1)})"
            case "slice":
                return f"[{self.type(it)}]"
            case "array":
                return f"[{self.type(it['type'])}; {it['len']}]"
            case "borrowed_ref":
                lifetime = it["lifetime"] or self.elided
                target = self.type(it["type"])
                target = f"({target})" if re.match(r"(dyn|impl) .* \+ ", target) else target
                mutable = "mut " * it["is_mutable"]
                return f"&{lifetime} ".replace("'_ ", "") + f"{mutable}{target}"
            case "impl_trait":
                return f"impl {self.bounds(it)}"
            case "dyn_trait":
                traits = [self.binder(each) + self.path(each["trait"]) for each in it["traits"]]
                return "dyn " + " + ".join(traits + [it["lifetime"]] * bool(it["lifetime"]))
            case "function_pointer":
                return (
                    self.binder(it)
                    + "fn"
                    + self.arguments(
                        {
                            "parenthesized": {
                                **it["sig"],
                                "inputs": [type for _, type in it["sig"]["inputs"]],
                            }
                        }
                    )
                )
            case "qualified_path":
                if it["name"] == "Of":
                    raise Unnameable("Tables::Of")
                owner, trait = self.type(it["self_type"]), self.path(it["trait"])
                return f"<{owner} as {trait}>::{it['name']}{self.arguments(it['args'])}"
        raise NotImplementedError(kind)

    def generics(self, *scopes: Json) -> tuple[list[str], list[str]]:
        """The parameters to declare, and the clauses of `where`."""
        declared, clauses = [], []
        for scope in scopes:
            for parameter in scope["params"]:
                name, (kind, it) = parameter["name"], variant(parameter["kind"])
                if self.is_hidden(parameter):
                    self.names[name] = ""
                if name in self.names or it.get("is_synthetic"):
                    continue
                declared.append(
                    f"const {name}: {self.type(it['type'])}" if kind == "const" else name
                )
                if bounds := " + ".join(it.get("outlives", [])) or self.bounds(
                    it.get("bounds", [])
                ):
                    clauses.append(f"{name}: {bounds}")
            clauses += map(self.clause, scope["where_predicates"])
        return list(dict.fromkeys(declared)), list(dict.fromkeys(clauses))

    def clause(self, predicate: Json) -> str:
        kind, it = variant(predicate)
        if kind == "lifetime_predicate":
            return f"{it['lifetime']}: {' + '.join(it['outlives'])}"
        return f"{self.binder(it)}{self.type(it['type'])}: {self.bounds(it['bounds'])}"


Generics = tuple[list[str], list[str]]


def function(generics: Generics, inputs: str, output: str, body: str, name: str = "#") -> str:
    """A function on one line. Those that are called `#` are numbered when they are written."""
    declared, clauses = generics
    declared = sorted(declared, key=lambda it: not it.startswith("'"))
    output = f" -> {output}" if output else ""
    where = f" where {', '.join(clauses)}" if clauses else ""
    return f"fn {name}{angled(declared)}({inputs}){output}{where} {{ {body} }}"


def passed(generics: Json) -> list[str]:
    """The names of the parameters that a caller may give."""
    return [
        it["name"] for it in generics["params"] if not variant(it["kind"])[1].get("is_synthetic")
    ]


class Recorder(Crate):
    """Makes a line for each thing that a user's code may rely on."""

    def lines(self) -> Iterator[str]:
        for path, id in self.exports:
            kind, inner = variant(self.item(id)["inner"])
            if kind == "foreign" or self.public[self.defined_at(id)] != path:
                yield f"use {path} as _;"
                continue
            self.names = {}
            try:
                yield from getattr(self, f"use_{kind}")(path, id, inner)
            except Unnameable as hidden:
                yield f"// See main.rs for {path}, which needs {hidden}."
        impls = [
            item["inner"]["impl"]
            for item in self.doc["index"].values()
            if "impl" in item["inner"] and item["crate_id"] == 0
        ]
        yield from sorted(self.trait_impls(it for it in impls if it["trait"]))

    def use_constant(self, path: str, _: int, inner: Json) -> Iterator[str]:
        yield f"const _: {self.type(inner['type'])} = {path};"

    def use_function(self, path: str, _: int, inner: Json) -> Iterator[str]:
        yield self.call(path, inner, ([], []))

    def use_type_alias(self, path: str, id: int, inner: Json) -> Iterator[str]:
        yield function(
            self.generics(inner["generics"]),
            f"x: {self.own_type(path, id)}",
            self.type(inner["type"]),
            "x",
        )
        yield from self.defaults(path, id, inner)

    def use_struct(self, path: str, id: int, inner: Json) -> Iterator[str]:
        pattern, fields = self.pattern(path, id, inner["kind"])
        yield function(
            self.generics(inner["generics"]),
            f"x: &{self.own_type(path, id)}",
            "",
            f"let {pattern} = x;{fields}",
        )
        yield from self.members(inner)
        yield from self.defaults(path, id, inner)

    def use_enum(self, path: str, id: int, inner: Json) -> Iterator[str]:
        variants = {f"{path}::{self.item(it)['name']}": it for it in inner["variants"]}
        kinds = {name: self.item(it)["inner"]["variant"]["kind"] for name, it in variants.items()}
        arms = [
            "{} => {{{} }}".format(*self.pattern(name, it, kinds[name]))
            for name, it in variants.items()
        ]
        if "non_exhaustive" in self.item(id)["attrs"] or inner["has_stripped_variants"]:
            arms.append("_ => {}")
        yield function(
            self.generics(inner["generics"]),
            f"x: &{self.own_type(path, id)}",
            "",
            f"match x {{ {' '.join(arms)} }}",
        )
        if all(kind == "plain" for kind in kinds.values()):
            value = -1
            for name, it in variants.items():
                given = self.item(it)["inner"]["variant"]["discriminant"]
                value = int(given["value"]) if given else value + 1
                yield f"const _: () = assert!({name} as i64 == {value});"
        yield from self.members(inner)
        yield from self.defaults(path, id, inner)

    def use_trait(self, path: str, id: int, inner: Json) -> Iterator[str]:
        trait, items = self.own_type(path, id), [self.item(it) for it in inner["items"]]
        declared, clauses = self.generics(inner["generics"])
        self.names = {"Self": "This"}
        unsized = " + ?Sized" * inner["is_dyn_compatible"]
        generics = (declared + ["This"], clauses + [f"This: {trait}{unsized}"])
        supertraits = [
            it for it in inner["bounds"] if not self.is_hidden({"kind": {"type": {"bounds": [it]}}})
        ]
        if supertraits:
            yield function(
                generics,
                "x: *const This",
                f"*const (impl {self.bounds(supertraits)}{unsized})",
                "x",
            )
        for item in items:
            yield self.member(f"<This as {trait}>::{item['name']}", item, generics)
        types = [item for item in items if "assoc_type" in item["inner"]]
        if inner["is_dyn_compatible"] and not types:
            yield function((declared, clauses), f"_: &dyn {trait}", "", "")
        if path.split("::")[-1] not in SEALED:
            inners = [variant(item["inner"])[1] for item in items]
            required = [
                item
                for item, it in zip(items, inners, strict=True)
                if not (it.get("has_body") or it.get("value"))
            ]
            yield self.implementation(trait, inner, required)
            yield self.implementation(trait, inner, items)

    def implementation(self, trait: str, inner: Json, items: list[Json]) -> str:
        """A user's type that implements the trait with these items."""
        self.names = {}
        clauses, body, types = [], [], []
        for item in items:
            name, (kind, it) = item["name"], variant(item["inner"])
            if kind == "assoc_type":
                types.append(name)
                body.append(f"type {name} = {name};")
                clauses += [f"{name}: {self.bounds(it['bounds'])}"] * bool(it["bounds"])
                continue
            if kind == "assoc_const":
                body.append(f"const {name}: {self.type(it['type'])} = panic!();")
                continue
            inputs = ", ".join(
                f"{'self' if name == 'self' else '_'}: {self.type(type)}"
                for name, type in it["sig"]["inputs"]
            )
            output = self.type(it["sig"]["output"]) if it["sig"]["output"] else ""
            body.append(function(self.generics(it["generics"]), inputs, output, "loop {}", name))
        if inner["bounds"]:
            supertraits = self.bounds(inner["bounds"])
            clauses.append("Self: " + re.sub(rf"<Self as {trait}>::", "", supertraits))
        mine, where = f"Mine{angled(types)}", f" where {', '.join(clauses)}" if clauses else ""
        impl = f"impl{angled(types)} {trait} for {mine}{where} {{ {' '.join(body)} }}"
        return f"const _: () = {{ struct {mine}({', '.join(types)}); {impl} }};"

    def own_type(self, path: str, id: int) -> str:
        return path + angled(it["name"] for it in self.parameters(id) if not self.is_hidden(it))

    def defaults(self, path: str, id: int, inner: Json) -> Iterator[str]:
        """That the parameters which may be left out stand for what they did."""
        self.names = {}
        for parameter in self.parameters(id):
            default = variant(parameter["kind"])[1].get("default")
            if default and not self.is_hidden(parameter):
                self.names[parameter["name"]] = (
                    self.constant(default) if isinstance(default, str) else self.type(default)
                )
        if self.names:
            all = [it["name"] for it in self.parameters(id) if not self.is_hidden(it)]
            short = path + angled(name for name in all if name not in self.names)
            full = path + angled(self.names.get(name, name) for name in all)
            yield function(self.generics(inner["generics"]), f"x: {short}", full, "x")
        self.names = {}

    def pattern(self, path: str, id: int, shape: Json | str) -> tuple[str, str]:
        """A pattern, with `..` only if users need it, and statements that type its fields."""
        kind, it = variant(shape)
        fields = [] if it is None else it if kind == "tuple" else it["fields"]
        is_open = "non_exhaustive" in self.item(id)["attrs"] or None in fields
        is_open |= isinstance(it, dict) and it["has_stripped_fields"]
        types = {
            self.item(it)["name"]: self.item(it)["inner"]["struct_field"]
            for it in fields
            if it is not None
        }
        local = {name: f"_{name}" if name.isdigit() else name for name in types}
        checks = "".join(
            f" let _: *const {self.type(type)} = {local[name]};" for name, type in types.items()
        )
        if it is None and not is_open:
            return path, checks
        if kind == "tuple" and not is_open:
            return f"{path}({', '.join(local.values())})", checks
        parts = [f"{name}: _{name}" if name.isdigit() else name for name in types] + [
            ".."
        ] * is_open
        return f"{path} {{ {', '.join(parts)} }}", checks

    def members(self, inner: Json) -> Iterator[str]:
        for impl in (self.item(it)["inner"]["impl"] for it in inner["impls"]):
            for item in map(self.item, [] if impl["trait"] else impl["items"]):
                self.names = {}
                generics = self.generics(impl["generics"])
                try:
                    self.names["Self"] = owner = self.type(impl["for"])
                    yield self.member(f"<{owner}>::{item['name']}", item, generics)
                except Unnameable as hidden:
                    yield f"// See main.rs for {item['name']}, which needs {hidden}."

    def member(self, path: str, item: Json, generics: Generics) -> str:
        kind, it = variant(item["inner"])
        if kind == "function":
            return self.call(path, it, generics)
        if kind == "assoc_const":
            return "const " + function(
                generics, "", self.type(it["type"]).replace("&str", "&'static str"), path
            )
        declared, clauses = self.generics(it["generics"])
        bounds = self.bounds(it["bounds"]) or "Sized"
        return function(
            (generics[0] + declared, generics[1] + clauses),
            f"x: {path}{angled(passed(it['generics']))}",
            f"impl {bounds}",
            "x",
        )

    def call(self, path: str, inner: Json, outer: Generics) -> str:
        """A function with the same signature, which calls that one."""
        declared, clauses = self.generics(inner["generics"])
        signature, header = inner["sig"], inner["header"]
        inputs = {
            name if re.fullmatch(r"[a-z]\w*", name) and name != "self" else f"x{at}": self.type(
                type
            )
            for at, (name, type) in enumerate(signature["inputs"])
        }
        # What a method's result borrows is `self`, which a function has to spell out.
        name, type = (signature["inputs"] or [("", {})])[0]
        if name == "self" and "borrowed_ref" in type:
            self.elided = type["borrowed_ref"]["lifetime"] or "'this"
        output = self.type(signature["output"]) if signature["output"] else ""
        if "'this" in output:
            inputs["x0"] = self.type(type)
            declared.append("'this")
        self.elided = "'_"
        given = angled(name for name in passed(inner["generics"]) if not name.startswith("'"))
        body = (
            f"{path}{'::' * bool(given)}{given}({', '.join(inputs)}){'.await' * header['is_async']}"
        )
        qualifiers = "".join(f"{it} " for it in ("const", "async", "unsafe") if header[f"is_{it}"])
        parameters = ", ".join(f"{name}: {type}" for name, type in inputs.items())
        return qualifiers + function(
            (outer[0] + declared, outer[1] + clauses), parameters, output, body
        )

    def trait_impls(self, impls: Iterable[Json]) -> Iterator[str]:
        """A function for each type and set of bounds, which returns it as all of its traits."""
        groups: dict[tuple[str, bool], set[str]] = defaultdict(set)
        for impl in impls:
            name = impl["trait"]["path"].split("::")[-1]
            if impl["blanket_impl"] or impl["is_negative"] or name in IGNORED:
                continue
            self.names = {}
            try:
                if self.name(impl["trait"]["id"]).split("::")[-1] != name:
                    continue
                self.generics({**impl["generics"], "where_predicates": []})
                self.type(impl["for"])
            except Unnameable:
                continue
            for generics in self.conditions(impl):
                self.names.pop("Self", None)
                self.names["Self"] = owner = self.type(impl["for"])
                trait = self.path(impl["trait"])
                types = [
                    f"{item['name']} = {self.type(item['inner']['assoc_type']['type'])}"
                    for item in map(self.item, impl["items"])
                    if "assoc_type" in item["inner"]
                    and item["name"] != "Of"
                    and not item["inner"]["assoc_type"]["generics"]["params"]
                ]
                if types:
                    trait = (
                        f"{trait[:-1]}, {angled(types)[1:]}"
                        if trait.endswith(">")
                        else trait + angled(types)
                    )
                # No lifetime can be elided in what a function with a pointer returns.
                trait = trait.replace("'_", "'any")
                owner = re.sub(r"&(?!')", "&'any ", owner).replace("'_", "'any")
                declared = generics[0] + ["'any"] * ("'any" in owner + trait)
                line = function(
                    (declared, generics[1]), f"x: *const {owner}", "*const (impl @ + ?Sized)", "x"
                )
                groups[line, name == "Format"].add(trait)
        for (line, _), traits in groups.items():
            yield line.replace("@", " + ".join(sorted(traits)))

    def conditions(self, impl: Json) -> Iterator[Generics]:
        """What must hold for an impl to apply."""
        own = {**impl["generics"], "where_predicates": []}
        if impl["is_synthetic"]:
            own = variant(self.item(impl["for"]["resolved_path"]["id"])["inner"])[1]["generics"]
        try:
            yield self.generics(own, {**impl["generics"], "params": []})
            return
        except Unnameable:
            pass
        # A trait that depends on private tables is checked for each kind of table.
        trait = self.name(impl["trait"]["id"])
        if trait.endswith("UnwindSafe"):
            return  # rustdoc claims it even if the tables hold errors, which are not.
        for tables in ["api::Fixed<4>"] + ["api::Heap"] * ("api::Heap" in self.public.values()):
            bounds = {
                it["name"]: self.bounds(it["kind"]["type"]["bounds"])
                for it in own["params"]
                if "type" in it["kind"] and not self.is_hidden(it)
            }
            self.names = {name: tables for name, bound in bounds.items() if bound == "api::Tables"}
            declared, clauses = self.generics(own)
            for name, bound in bounds.items():
                if name not in self.names:
                    clauses.append(f"{name}: {trait}")
                if re.search("Machine|HoldsHandles", bound):
                    clauses.append(f"{name}: api::sync::Machine<Tables = {tables}>")
            for predicate in impl["generics"]["where_predicates"]:
                try:
                    clause = self.clause(predicate)
                except Unnameable:
                    continue
                if clause.split(":")[0] in bounds.keys() - self.names.keys():
                    clauses.append(clause)
            yield declared, list(dict.fromkeys(clauses))


def documented(checkout: Path, package: str, features: str) -> Json:
    target, crate = ROOT / "target/record", package.replace("-", "_")
    command = f"cargo rustdoc --quiet --locked --lib --package {package} --features={features}"
    subprocess.run(
        [
            *command.split(),
            "--target-dir",
            target,
            "--",
            "-Zunstable-options",
            "--output-format=json",
        ],
        cwd=checkout,
        env=os.environ | {"RUSTC_BOOTSTRAP": "tallygrad_core,tallygrad"},
        check=True,
    )
    return dict(json.loads((target / "doc" / f"{crate}.json").read_text()))


def write(folder: str, offered: dict[str, list[str]]) -> None:
    text, seen = (
        "// Written by scripts/record-rust-api.py from the last release. Do not edit.\n",
        set(),
    )
    for features, lines in offered.items():
        for line in lines:
            if line in seen:
                continue
            seen.add(line)
            needs = [f'feature = "{it}"' for it in features.split(",") if it]
            with_alloc = offered.get(f"alloc,{features}".strip(","), [line])
            needs += ['not(feature = "alloc")'] * (line not in with_alloc)
            if needs:
                condition = needs[0] if len(needs) == 1 else f"all({', '.join(needs)})"
                text += f"#[cfg({condition})] "
            text += line.replace("fn #", f"fn f{len(seen)}") + "\n"
    (ROOT / folder / "tests/released/api.rs").write_text(text)


def main(checkout: Path) -> None:
    core = {it: Recorder(documented(checkout, "tallygrad-core", it), None) for it in CORE_FEATURES}
    write("core", {features: list(crate.lines()) for features, crate in core.items()})
    host = {
        it: list(Recorder(documented(checkout, "tallygrad", it), core["std"]).lines())
        for it in HOST_FEATURES
    }
    host[""] += [f"use {path} as _;" for path, _ in core["std"].exports]
    write("host-std", host)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
