//! The variables that `execute_file` defines.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::common::World;
use crate::{for_languages, installs, provide};

fn execute_file(world: &World, arguments: Value) -> Value {
    let mut server = world.fumehood(["mcp"]);
    server.env("PATH", installs::path_with(&[&world.home.join(".cargo/bin")]));
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let call = json!({"name": "execute_file", "arguments": arguments});
    let mut requests = server.stdin.take().unwrap();
    for request in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}),
    ] {
        writeln!(requests, "{request}").unwrap();
    }
    let replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut replies = replies.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let reply = replies.find(|reply| reply["id"] == 2).unwrap();
    drop(requests);
    server.wait().unwrap();
    reply
}

/// Each form prints the text and then the path twice.
fn the_file_is_in_variables(language: &str, forms: &[&str]) {
    let world = World::new();
    let text = "é \"$x\" \\n #{1}\n'end";
    let file = world.write("it's a \"$(file)\" \\ #{é}.txt", text);
    let path = file.to_str().unwrap();
    if provide(&world, language) {
        for code in forms {
            let reply =
                execute_file(&world, json!({"path": path, "language": language, "code": code}));
            let stdout = &reply["result"]["structuredContent"]["stdout"];
            assert_eq!(stdout, &format!("{text}{path}{path}"), "{reply:#}");
        }
    }
}

for_languages! { the_file_is_in_variables:
    shell(&["#!/bin/sh\nprintf %s \"$FILE_CONTENT$FILE_CONTENT_PATH$file_path\""]),
    python(&["from __future__ import annotations\nprint(end=FILE_CONTENT + FILE_CONTENT_PATH + file_path)"]),
    javascript(&[
        "process.stdout.write(FILE_CONTENT + FILE_CONTENT_PATH + file_path)",
        "import fs from 'fs'; fs.writeSync(1, FILE_CONTENT + FILE_CONTENT_PATH + file_path)",
    ]),
    typescript(&["process.stdout.write(FILE_CONTENT as string + FILE_CONTENT_PATH + file_path)"]),
    ruby(&["print FILE_CONTENT, FILE_CONTENT_PATH, file_path"]),
    perl(&["use strict; print $FILE_CONTENT, $FILE_CONTENT_PATH, $file_path"]),
    php(&["<?php declare(strict_types=1); echo $FILE_CONTENT, $FILE_CONTENT_PATH, $file_path;"]),
    go(&[
        "fmt.Print(FILE_CONTENT + FILE_CONTENT_PATH + file_path)",
        "package main\nimport \"os\"\nfunc main() { os.Stdout.WriteString(FILE_CONTENT + FILE_CONTENT_PATH + file_path) }",
    ]),
    rust(&[
        "print!(\"{file_content}{file_content_path}{file_path}\")",
        "fn main() { print!(\"{file_content}{file_content_path}{file_path}\") }",
    ]),
    r(&["cat(FILE_CONTENT, FILE_CONTENT_PATH, file_path, sep = '')"]),
    elixir(&["IO.write(file_content <> file_content_path <> file_path)"]),
    csharp(&[
        "Console.Write(FILE_CONTENT + FILE_CONTENT_PATH + file_path);",
        "class A { static void Main() { Console.Write(FILE_CONTENT + FILE_CONTENT_PATH + file_path); } }",
    ]),
    c(&["printf(\"%s%s%s\", FILE_CONTENT, FILE_CONTENT_PATH, file_path);"]),
    cpp(&["std::cout << FILE_CONTENT + FILE_CONTENT_PATH + file_path;"]),
    java(&[
        "System.out.print(FILE_CONTENT + FILE_CONTENT_PATH + file_path);",
        "package a;\nclass A { public static void main(String[] a) { System.out.print(FILE_CONTENT + FILE_CONTENT_PATH + file_path); } }",
    ]),
}
