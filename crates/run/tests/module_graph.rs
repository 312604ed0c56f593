//! Checks that the crate's top-level modules do not depend on each other in a cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Maps each top-level module to the top-level modules that it names.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// Returns the source of a file, or of all files under a directory, without comment lines.
fn read_source(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| read_source(&entry.unwrap().path())).collect();
    }
    fs::read_to_string(path).unwrap().split_inclusive('\n').filter(|line| !line.trim().starts_with("//")).collect()
}

/// Returns the first segment of the path that `source` starts with, or of each path if it starts with a `{...}` group.
fn parse_first_segments(source: &str) -> Vec<&str> {
    let mut starts = vec![0];
    let mut depth = 0;
    for (index, character) in source.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => starts.push(index + 1),
            _ => {}
        }
    }
    let is_delimiter = |character: char| !character.is_alphanumeric() && character != '_';
    starts.into_iter().filter_map(|start| source[start..].trim_start().split(is_delimiter).next()).collect()
}

fn build_graph(source_directory: &Path) -> Graph {
    let root_source = read_source(&source_directory.join("lib.rs"));
    let mut defining_modules = BTreeMap::new();
    for (module, items) in root_source.split("pub use ").skip(1).filter_map(|path| path.split_once("::")) {
        defining_modules.extend(parse_first_segments(items).into_iter().map(|item| (item, module)));
    }
    let mut graph = Graph::new();
    for path in fs::read_dir(source_directory).unwrap().map(|entry| entry.unwrap().path()) {
        let (module, source) = (path.file_stem().unwrap().to_str().unwrap(), read_source(&path));
        let names = source.split("crate::").skip(1).flat_map(parse_first_segments).filter(|name| !name.is_empty());
        let dependencies = names.map(|name| defining_modules.get(name).copied().unwrap_or(name));
        graph.entry(module.into()).or_default().extend(dependencies.filter(|&name| name != module).map(String::from));
    }
    graph
}

/// Returns a cycle that is reachable from `module`. `ancestors` is the path of the search so far.
fn find_cycle<'a>(graph: &'a Graph, module: &'a str, ancestors: &[&'a str]) -> Option<Vec<&'a str>> {
    let path = [ancestors, &[module]].concat();
    if let Some(start) = ancestors.iter().position(|&ancestor| ancestor == module) {
        return Some(path[start..].to_vec());
    }
    let dependencies = graph.get(module).unwrap_or_else(|| panic!("`crate::{module}` resolves to no module"));
    dependencies.iter().find_map(|dependency| find_cycle(graph, dependency, &path))
}

#[test]
fn top_level_modules_have_no_dependency_cycle() {
    let graph = build_graph(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(graph["plan"].contains("settings"), "a dependency through a re-export of lib.rs was not found");
    if let Some(cycle) = graph.keys().find_map(|module| find_cycle(&graph, module, &[])) {
        panic!("modules depend on each other in a cycle: {}", cycle.join(" -> "));
    }
}
