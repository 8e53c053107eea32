//! Just enough of the syntax of languages with braces to see where a `main` belongs.

use super::Language;

/// Source code with its comments and literals blanked. Offsets are those of the code.
pub(super) struct Outline {
    pub text: String,
}

/// Whole lines that start and end outside all brackets: a declaration or some statements.
#[derive(Debug, Clone, Copy)]
pub(super) struct Item<'a> {
    pub start: usize,
    pub text: &'a str,
}

impl Outline {
    pub fn new(code: &[u8], language: Language) -> Self {
        let mut text = String::with_capacity(code.len());
        // A macro's body may hold any part of a statement, so only its words are kept.
        let (is_c, mut in_directive) = (matches!(language, Language::C | Language::Cpp), false);
        while let Some(rest @ [first, ..]) = code.get(text.len()..) {
            if let Some(length) = opaque_length(rest, language) {
                text.extend(std::iter::repeat_n(' ', length.min(rest.len())));
                continue;
            }
            let c = if first.is_ascii() { char::from(*first) } else { '_' };
            text.push(if in_directive && c != '\n' && !is_word(c) { ' ' } else { c });
            in_directive = is_c && c != '\n' && (in_directive || c == '#');
        }
        Self { text }
    }

    /// The offsets at which `word` stands alone.
    pub fn find<'a>(&'a self, word: &'a str) -> impl Iterator<Item = usize> + 'a {
        self.text.match_indices(word).map(|(offset, _)| offset).filter(move |&offset| {
            !self.text[..offset].ends_with(is_word)
                && !self.text[offset + word.len()..].starts_with(is_word)
        })
    }

    /// The offset of the name in the definition of a function, after one of the words `before`.
    pub fn function(&self, before: &[&str], name: &str) -> Option<usize> {
        self.find(name).find(|&offset| {
            let lead = self.text[..offset].trim_end();
            self.after(offset + name.len()).starts_with('(')
                && before.iter().any(|word| lead.ends_with(word))
        })
    }

    /// What follows `offset`, less white space.
    pub fn after(&self, offset: usize) -> &str {
        self.text.get(offset..).unwrap_or_default().trim_start()
    }

    /// Splits the top level. An item ends with a `;` or a line, and takes in a `{` that follows it.
    pub fn items(&self) -> Vec<Item<'_>> {
        let (mut items, mut start, mut depth) = (Vec::new(), None, 0_usize);
        // Looking past the same blank lines again and again would take quadratic time.
        let mut looked_to = 0;
        for (offset, c) in self.text.char_indices() {
            if c.is_whitespace() && start.is_none() {
                continue;
            }
            let from = *start.get_or_insert(offset);
            match c {
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            let ends = depth == 0
                && match c {
                    ';' => true,
                    '}' => self.after(offset + 1).starts_with(is_word),
                    '\n' if offset >= looked_to => {
                        looked_to = self.text.len() - self.after(offset).len();
                        !self.after(offset).starts_with('{')
                    }
                    _ => false,
                };
            if ends || offset + 1 == self.text.len() {
                items.push(Item { start: from, text: self.text[from..=offset].trim_end() });
                start = None;
            }
        }
        items
    }

    /// Where the statements start: after the last item that `is_declaration`.
    pub fn after_last(&self, is_declaration: impl Fn(&Item) -> bool) -> usize {
        let items = self.items();
        let first = items.iter().rposition(is_declaration).map_or(0, |last| last + 1);
        items.get(first).map_or(self.text.len(), |item| item.start)
    }

    /// Where the first item starts that is not a `is_header`.
    pub fn after_leading(&self, is_header: impl Fn(&Item) -> bool) -> usize {
        self.items().iter().find(|item| !is_header(item)).map_or(self.text.len(), |item| item.start)
    }
}

impl<'a> Item<'a> {
    pub fn starts_with_any(&self, keywords: &[&str]) -> bool {
        keywords.contains(&first_word(self.text))
    }

    /// The words before its first bracket or `=`.
    pub fn head(&self) -> impl Iterator<Item = &'a str> {
        let head = self.text.split(['(', '{', '=']).next().unwrap_or_default();
        head.split(|c| !is_word(c)).filter(|word| !word.is_empty())
    }

    /// Whether it defines a function in the manner of C: `type name(...) {...}`.
    pub fn is_function(&self) -> bool {
        const STATEMENTS: &[&str] = &[
            "if",
            "else",
            "for",
            "foreach",
            "while",
            "do",
            "switch",
            "try",
            "catch",
            "finally",
            "synchronized",
            "using",
            "lock",
            "new",
            "return",
            "await",
        ];
        let signature = self.text.split(['{', '=']).next().unwrap_or_default();
        self.text.ends_with('}')
            && signature.contains('(')
            && self.head().count() >= 2
            && !self.starts_with_any(STATEMENTS)
    }

    /// The name of the class or the like that it defines.
    pub fn type_name(&self) -> Option<&'a str> {
        const KINDS: &[&str] = &["class", "struct", "union", "enum", "interface", "record"];
        let is_definition = self.text.trim_end_matches(';').trim_end().ends_with('}')
            && !self.text.split('{').next()?.contains('=');
        self.head().skip_while(|word| !KINDS.contains(word)).nth(1).filter(|_| is_definition)
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$'
}

pub(super) fn first_word(text: &str) -> &str {
    text.split(|c| !is_word(c)).next().unwrap_or_default()
}

/// The length of the comment or literal that `code` starts with.
fn opaque_length(code: &[u8], language: Language) -> Option<usize> {
    let through = |skip: usize, end: &[u8]| {
        let found = code.get(skip..).and_then(|rest| memchr::memmem::find(rest, end));
        found.map_or(code.len(), |offset| skip + offset + end.len())
    };
    let is_script = matches!(language, Language::JavaScript | Language::TypeScript);
    Some(match (code, language) {
        ([b'/', b'/', ..], _) => memchr::memchr(b'\n', code).unwrap_or(code.len()),
        ([b'/', b'*', ..], _) => through(2, b"*/"),
        ([b'\\', b'\n', ..], Language::C | Language::Cpp) => 2,
        ([b'`', ..], Language::Go) => through(1, b"`"),
        ([b'r', b'#', b'"', ..], Language::Rust) => through(3, b"\"#"),
        ([b'R', b'"', b'(', ..], Language::Cpp) => through(3, b")\""),
        ([b'@', b'"', ..], Language::CSharp) => through(2, b"\""),
        ([b'"', b'"', b'"', ..], Language::Java | Language::CSharp) => through(3, b"\"\"\""),
        ([b'`', ..], _) | ([b'"', ..], Language::Rust) => quoted_length(code, true)?,
        ([b'"', ..], _) | ([b'\'', b'\\', ..] | [b'\'', _, b'\'', ..], _) => {
            quoted_length(code, false)?
        }
        // Elsewhere this is a lifetime, or a separator of digits.
        ([b'\'', ..], _) if is_script => quoted_length(code, false)?,
        _ => return None,
    })
}

fn quoted_length(code: &[u8], may_span_lines: bool) -> Option<usize> {
    let quote = code.first()?;
    let mut bytes = code.iter().enumerate().skip(1);
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'\n' if !may_span_lines => return Some(offset),
            _ if byte == quote => return Some(offset + 1),
            _ => {}
        }
    }
    Some(code.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_main_in_a_comment_or_a_string_is_no_main() {
        let has_main = |code: &str| {
            Outline::new(code.as_bytes(), Language::Rust).function(&["fn"], "main").is_some()
        };
        assert!(has_main("fn f<'a>(x: &'a str) { '\"'; }\nfn  main () {}"));
        assert!(!has_main(
            "// fn main() {}\n/* fn main() */ \"\\\" fn main()\"; fn main_loop() {}"
        ));
        assert!(!has_main("r#\"\" fn main() \"#"));
    }

    #[test]
    fn functions_are_told_from_statements() {
        let code = "int f(int x)\n{\n  return x;\n}\nfor (;;) { f(1); } int a[] = {1};\nstruct p { int x; };";
        let outline = Outline::new(code.as_bytes(), Language::C);
        let kinds: Vec<_> =
            outline.items().iter().map(|item| (item.is_function(), item.type_name())).collect();
        assert_eq!(kinds, [(true, None), (false, None), (false, None), (false, Some("p"))]);
    }

    #[test]
    fn a_million_blank_lines_are_passed_once() {
        let code = format!("int f(){}{{}}", "\n".repeat(1_000_000));
        assert_eq!(Outline::new(code.as_bytes(), Language::C).items().len(), 1);
    }

    proptest! {
        #![proptest_config(crate::text::seeded_cases())]

        #[test]
        fn any_code_keeps_its_offsets(code in r#"[a-c"'`/*\\(){}#@rR;é \n]{0,60}"#, language in 0..Language::ALL.len()) {
            let outline = Outline::new(code.as_bytes(), Language::ALL[language]);
            prop_assert_eq!(outline.text.len(), code.len());
            prop_assert!(outline.after_last(|item| item.is_function()) <= code.len());
        }
    }
}
