//! Commands inside other languages. The decisions are model-labelled.

use serde_json::json;

use crate::{assert_all, world_with};

/// A language, code that runs `rm -r`, and code that does not.
#[rustfmt::skip]
const CASES: &[(&str, &[&str], &[&str])] = &[
    ("python", &[
        "os.system('ls && rm -r x')", "os.system(f'rm -r {x}')", "os.system('rm -r ' + x)",
        "os.system('''ls\nrm -r x''')", "os.system('ls\\nrm -r x')", "os.system('r' 'm -r x')",
        "sp.check_output(\n  ['rm',  # it's gone\n '-r', x], cwd='a')", "run(args=('rm', '-r'))",
        "subprocess.run(['sh', '-c', 'rm -r x'])", "subprocess.run(shlex.split('rm -r x'))",
        "subprocess.run(['sudo', '-u', user, '/bin/rm', '-r'])", "os.execvp('rm', ['rm', '-r', x])",
        "os.spawnlp(os.P_WAIT, 'rm', 'rm', '-r')", "run('ls')\nrun('rm -r x', shell=True)",
    ], &[
        "# os.system('rm -r x')", "print(\"os.system('rm -r x')\")", "'''\nos.system('rm -r x')\n'''",
        "subprocess.run(['echo', 'a; rm -r x'])", "subprocess.run(['git', 'rm', '-r'])",
        "os.system(command)", "rerun('rm -r x')", "run(['cat'], input='rm -r x')", "run(\"it's (\")",
    ]),
    ("javascript", &[
        "exec(`rm -r ${x}`, (e) => {})", "cp.execFile('rm', ['-r', x], {stdio: 'pipe'})",
        "await $`rm -r x`", "await Bun.$`rm -r x`", "Bun.spawn(['rm', '-r'])",
        "const q = /'/\nexecSync('rm -r x')",
    ], &["// exec('rm -r x')", "/* exec('rm -r x') */", "console.log(`rm -r x`)", "/a/.exec('$(')"]),
    ("typescript", &["new Deno.Command('rm', {args: ['-r']})"], &["let a: string = 'rm -r x'"]),
    ("ruby", &[
        "puts `rm -r #{x}`", "%x{rm -r x}", "system 'rm', '-r', x", "system(*%w[rm -r x])",
        "Open3.capture2('rm -r x', chdir: 'a')", "IO.popen(['rm', '-r'])",
    ], &["puts 'rm -r x'", "# `rm -r x`", "puts '`rm -r x`'"]),
    ("perl", &[
        "my $n = $#a; `rm -r x`;", "qx/rm -r x/;", "system qw(rm -r x);", "exec 'rm', '-r' or die;",
    ], &["print \"rm -r x\";", "system 'ls'; print 'rm -r x';"]),
    ("php", &["echo `rm -r x`;", "passthru('rm -r ' . $x);", "proc_open(['rm', '-r'], $a, $b);"],
        &["# exec('rm -r x');", "echo 'rm -r x';"]),
    ("go", &["exec.CommandContext(ctx, \"rm\", \"-r\")", "exec.Command(\"sh\", \"-c\", `rm -r x`)"],
        &["fmt.Println(`exec.Command(\"rm\", \"-r\")`)"]),
    ("rust", &[
        "fn f<'a>() { std::process::Command::new(\"rm\").arg(\"-r\").arg(x).status(); }",
        "Command::new(\"sh\")\n  .current_dir(\"a\")\n  .args([\"-c\", \"rm -r x\"])",
    ], &["Command::new(\"rm\").env(\"-r\", \"1\")", "String::new(\"rm -r x\")"]),
    ("r", &["system('rm -r x', intern = TRUE)", "system2('rm', args = c('-r', x))"], &["cat('rm -r x')"]),
    ("elixir", &["System.shell(\"rm -r x\")", ":os.cmd(~c\"rm -r x\")", "System.cmd(\"rm\", ~w(-r x))"],
        &["IO.puts \"rm -r x\""]),
    ("csharp", &["Process.Start(\"rm\", \"-r x\");", "new ProcessStartInfo(\"sh\", \"-c \\\"rm -r x\\\"\")"],
        &["Console.WriteLine(\"rm -r x\");"]),
    ("c", &["system(\"rm -r x\");", "execlp(\"rm\", \"rm\", \"-r\", NULL);"], &["puts(\"rm -r x\");"]),
    ("cpp", &["std::system(\"rm -r x\");"], &["// system(\"rm -r x\");"]),
    ("java", &["new ProcessBuilder(\"rm\", \"-r\").start();", "Runtime.getRuntime().exec(\"rm -r x\");"],
        &["System.out.println(\"rm -r x\");"]),
];

#[test]
fn calls_that_start_programs_are_judged_and_other_text_is_not() {
    let world = world_with(json!({"deny": ["Bash(rm -r:*)"]}));
    for (language, running, others) in CASES {
        assert_all(&world, &["--deny-only", "-l", language, "-c"], "deny", running);
        assert_all(&world, &["--deny-only", "-l", language, "-c"], "allow", others);
    }
}

#[test]
fn an_allowed_command_does_not_vouch_for_the_code_around_it() {
    let python = &["-l", "python", "-c"];
    assert_all(&world_with(json!({"allow": ["Bash(ls)"]})), python, "ask", &["os.system('ls')"]);
    assert_all(&world_with(json!({"allow": ["Bash"]})), python, "allow", &["os.system('ls')"]);
}
