//! Which symbols are torch's, and which C++ ABI they were compiled for.

use super::symbols::namespace_of;

/// Torch's namespaces, as mangled names spell them.
const NAMESPACES: [&[u8]; 4] = [b"3c10", b"2at", b"5torch", b"6caffe2"];

/// Whether a symbol is one of torch's C names, or a C++ name in its namespaces, vtables and the like included.
pub fn is_torch_symbol(symbol: &[u8]) -> bool {
    symbol.starts_with(b"aoti_torch_")
        || symbol.starts_with(b"torch_")
        || namespace_of(symbol).is_some_and(|namespace| NAMESPACES.contains(&namespace))
}

/// Whether a symbol was compiled for the C++11 ABI. Only a torch symbol with a `std::string` or the like in it tells.
pub fn abi_of(symbol: &[u8]) -> Option<bool> {
    let mut rest = symbol
        .strip_prefix(b"_ZNK")
        .or(symbol.strip_prefix(b"_ZN"))?;
    if !NAMESPACES
        .iter()
        .any(|namespace| rest.starts_with(namespace))
    {
        return None;
    }
    while !rest.is_empty() {
        let run = |from: usize, is_in: fn(&u8) -> bool| {
            from + rest[from..].iter().copied().take_while(is_in).count()
        };
        let step = match rest {
            [b'S', b's', ..] => return Some(false),
            // Other abbreviations, such as `St` for `std::`.
            [b'S', b'a'..=b'z', ..] => 2,
            // Digits in a back reference or a literal are no name's length.
            [b'S' | b'T', ..] => run(1, |byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()),
            [b'L', b'a'..=b'z', ..] => run(2, u8::is_ascii_digit),
            [b'0'..=b'9', ..] => {
                let digits = run(0, u8::is_ascii_digit);
                let length: usize = str::from_utf8(&rest[..digits]).ok()?.parse().ok()?;
                if matches!(rest[digits..].get(..length)?, b"__cxx11" | b"cxx11") {
                    return Some(true);
                }
                digits + length
            }
            _ => 1,
        };
        rest = &rest[step..];
    }
    None
}
