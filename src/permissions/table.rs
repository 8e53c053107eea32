//! Lists of words in the tables of `policies/`.

/// Words separated by white space.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(from = "String")]
pub(super) struct Words(Vec<String>);

impl From<String> for Words {
    fn from(text: String) -> Self {
        Self(text.split_whitespace().map(str::to_owned).collect())
    }
}

impl Words {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn has(&self, word: &str) -> bool {
        self.iter().any(|listed| listed == word)
    }

    /// The first word that `text` starts with.
    pub fn starting(&self, text: &str) -> Option<&str> {
        self.iter().find(|word| text.starts_with(word))
    }
}
