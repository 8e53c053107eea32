// Run with two paths, this turns a TypeScript file into CommonJS. Preloaded, it lets `require`
// load further TypeScript files.
const fs = require('fs');
const { createRequire } = require('module');

function transpile(fileName) {
  const compiler = fs.realpathSync(COMPILER);
  const ts = createRequire(compiler)(compiler.endsWith('/typescript/bin/tsc') ? '..' : 'typescript');
  const compilerOptions = {
    module: 'commonjs',
    target: 'es2020',
    esModuleInterop: true,
    inlineSourceMap: true,
  };
  const options = { fileName, compilerOptions, reportDiagnostics: true };
  const { outputText, diagnostics } = ts.transpileModule(fs.readFileSync(fileName, 'utf8'), options);
  if (diagnostics.length > 0) {
    const host = {
      getCurrentDirectory: () => process.cwd(),
      getCanonicalFileName: (name) => name,
      getNewLine: () => '\n',
    };
    fs.writeSync(2, ts.formatDiagnostics(diagnostics, host));
    process.exit(1);
  }
  return outputText;
}

if (require.main === module) {
  const [source, output] = process.argv.slice(2);
  fs.writeFileSync(output, `(async () => { ${transpile(source).replace(/^#!.*/, '')}\n})();\n`);
} else {
  require.extensions['.ts'] = (loaded, fileName) => loaded._compile(transpile(fileName), fileName);
}
