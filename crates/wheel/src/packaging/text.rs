//! Users' text: decoding the files that they save, and making it safe for one line of an error, a header or a terminal.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

const QUOTED_CHARS: usize = 200;
/// Hangul's fillers, which count as letters and show nothing.
const BLANK_LETTERS: [char; 4] = ['\u{115f}', '\u{1160}', '\u{3164}', '\u{ffa0}'];

/// Quotes `text` as `readable` has it, cut short where it is long.
pub fn quote(text: &str) -> String {
    let mut shown: String = text.chars().take(QUOTED_CHARS).collect();
    if shown.len() < text.len() {
        shown.push_str("...");
    }
    format!("'{}'", readable(&shown))
}

/// Escapes everything but printable ASCII.
pub fn ascii_line(text: &str) -> String {
    escape_unless(text, |c| c == ' ' || c.is_ascii_graphic())
}

/// As `ascii_line`, but keeps the letters and digits of every script. What cannot be seen is still escaped.
pub fn readable(text: &str) -> String {
    escape_unless(text, |c| {
        c == ' ' || c.is_ascii_graphic() || (c.is_alphanumeric() && !BLANK_LETTERS.contains(&c))
    })
}

/// Escapes what would move a terminal's cursor or reorder its text, and keeps other Unicode.
pub fn printable(text: &str) -> String {
    escape_unless(text, |c| {
        !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    })
}

fn escape_unless(text: &str, keep: impl Fn(char) -> bool) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if keep(c) {
            line.push(c);
        } else {
            let _ = write!(line, "{}", c.escape_default());
        }
    }
    line
}

/// A size as people read it, such as `1.5 GiB`.
pub fn human_bytes(bytes: u64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (bytes.max(1).ilog(1024) as usize).min(UNITS.len() - 1);
    let number = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    format!("{} {}", number.trim_end_matches(".0"), UNITS[power])
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Reads a small file that a person saved. The error continues a sentence that begins with its name.
pub fn read_saved(path: &Path) -> Result<String, String> {
    read_saved_within(path, 4 << 20)
}

pub fn read_saved_within(path: &Path, limit: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read ({error})"))?;
    if bytes.len() as u64 > limit {
        let limit = human_bytes(limit);
        return Err(format!("is over {limit}, the limit for such a file"));
    }
    Ok(decode_saved(&bytes))
}

/// The text of a file that a person saved: UTF-8, or UTF-16 if a byte order mark says so. Lines end with `\n`.
pub fn decode_saved(bytes: &[u8]) -> String {
    let (text, ..) = UTF_8.decode(bytes);
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into_owned()
    }
}

/// The bytes after UTF-8's byte order mark, or all of them if there is none. Nothing is decoded or copied.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    &bytes[bom_length(bytes)..]
}

/// As `without_bom`, for text.
pub fn text_without_bom(text: &str) -> &str {
    &text[bom_length(text.as_bytes())..]
}

fn bom_length(bytes: &[u8]) -> usize {
    match Encoding::for_bom(bytes) {
        Some((encoding, length)) if encoding == UTF_8 => length,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_leaves_one_line_with_its_letters() {
        assert_eq!(quote("a\r\n\u{1b}\u{202e}é"), r"'a\r\n\u{1b}\u{202e}é'");
        assert_eq!(quote(&"x".repeat(500)).len(), QUOTED_CHARS + 5);
    }

    #[test]
    fn sizes_use_binary_units() {
        let shown = [0, 1023, 1536, 16 << 30].map(human_bytes);
        assert_eq!(shown, ["0 B", "1023 B", "1.5 KiB", "16 GiB"]);
    }

    #[test]
    fn saved_files_read_alike() {
        for bytes in [
            &b"a\nb"[..],
            b"\xef\xbb\xbfa\r\nb",
            b"\xff\xfea\0\r\0\n\0b\0",
            b"\xfe\xff\0a\0\r\0b",
        ] {
            assert_eq!(decode_saved(bytes), "a\nb");
        }
    }
}
