//! The types that a setting can have, and how each is written as text and read from it.

use std::error::Error;
use std::fmt::Display;
use std::str::FromStr;

use clap::ValueEnum;
use clap::builder::{EnumValueParser, ValueParser};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use wheel::native::Gpu;

use crate::channel::gate::Gate;
use crate::channel::{ChannelName, OnConflict, OnMismatch};
use crate::glob::Glob;
use crate::refusal::{Refusal, Result};
use crate::release::selector::Selector;
use crate::size::Size;
use crate::time::Period;
use crate::upstream::Upstream;

/// What a setting's flag takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No value: the flag turns the setting on.
    Switch,
    /// One of a few words of our own.
    Word,
    /// A number or a time, which may be unset.
    Optional,
    /// Any number of values.
    List,
}

/// The type of a setting.
pub trait Value: DeserializeOwned {
    const KIND: Kind;

    /// The parser that checks one value of the flag.
    fn flag_parser() -> ValueParser;

    /// The value as people write it, without secrets: one text for each item, and none if it is unset.
    fn texts(&self) -> Vec<String>;

    fn from_texts(texts: &[String]) -> Result<Self>;

    /// Reads the setting's field of a `ChannelChange`. None leaves the setting as it is.
    fn read_change<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        Option::<Self>::deserialize(json)
    }
}

fn first(texts: &[String]) -> &str {
    texts.first().map_or("", String::as_str)
}

impl Value for bool {
    const KIND: Kind = Kind::Switch;

    fn flag_parser() -> ValueParser {
        ValueParser::bool()
    }

    fn texts(&self) -> Vec<String> {
        vec![self.to_string()]
    }

    fn from_texts(texts: &[String]) -> Result<Self> {
        Ok(first(texts) == "true")
    }
}

/// An enum whose variants are the words of a setting.
pub trait Word: ValueEnum + Display + DeserializeOwned + Send + Sync + 'static {}

impl Word for OnConflict {}
impl Word for OnMismatch {}

impl<T: Word> Value for T {
    const KIND: Kind = Kind::Word;

    fn flag_parser() -> ValueParser {
        ValueParser::new(EnumValueParser::<T>::new())
    }

    fn texts(&self) -> Vec<String> {
        vec![self.to_string()]
    }

    fn from_texts(texts: &[String]) -> Result<Self> {
        <T as ValueEnum>::from_str(first(texts), true).map_err(Refusal::invalid)
    }
}

/// A number or a time.
pub trait Amount: FromStr<Err: Display> + Display + DeserializeOwned {
    fn flag_parser() -> ValueParser;
}

impl Amount for u32 {
    fn flag_parser() -> ValueParser {
        clap::value_parser!(u32).into()
    }
}

impl Amount for Period {
    fn flag_parser() -> ValueParser {
        ValueParser::new(|text: &str| text.parse::<Period>())
    }
}

impl Amount for Size {
    fn flag_parser() -> ValueParser {
        ValueParser::new(|text: &str| text.parse::<Size>())
    }
}

impl<T: Amount> Value for Option<T> {
    const KIND: Kind = Kind::Optional;

    fn flag_parser() -> ValueParser {
        <T as Amount>::flag_parser()
    }

    fn texts(&self) -> Vec<String> {
        self.iter().map(T::to_string).collect()
    }

    fn from_texts(texts: &[String]) -> Result<Self> {
        let text = first(texts).trim();
        if text.is_empty() {
            return Ok(None);
        }
        match text.parse::<T>() {
            Ok(amount) => Ok(Some(amount)),
            Err(error) => Err(Refusal::invalid(error.to_string())),
        }
    }

    /// `null` unsets the setting.
    fn read_change<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        Option::<T>::deserialize(json).map(Some)
    }
}

/// An item of a setting that is a list.
pub trait ListItem:
    FromStr<Err: Error + Into<Refusal> + Send + Sync + 'static>
    + Display
    + DeserializeOwned
    + Clone
    + Send
    + Sync
    + 'static
{
    fn flag_parser() -> ValueParser {
        ValueParser::new(|text: &str| text.parse::<Self>())
    }

    fn text(&self) -> String {
        self.to_string()
    }

    fn read_list<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Vec<Self>>, D::Error> {
        Option::<Vec<Self>>::deserialize(json)
    }
}

impl ListItem for ChannelName {}
impl ListItem for Glob {}
impl ListItem for Gpu {}
impl ListItem for Selector {}

impl ListItem for Gate {
    /// Gates are counted before they are parsed, since a short one stands for many cells.
    fn read_list<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Vec<Self>>, D::Error> {
        crate::glob::short_list::<D, Self>(json).map(Some)
    }
}

impl ListItem for Upstream {
    /// Takes any text and leaves the check to `from_texts`, since clap would repeat a password in its error.
    fn flag_parser() -> ValueParser {
        ValueParser::string()
    }

    fn text(&self) -> String {
        self.redacted().to_string()
    }
}

impl<T: ListItem> Value for Vec<T> {
    const KIND: Kind = Kind::List;

    fn flag_parser() -> ValueParser {
        <T as ListItem>::flag_parser()
    }

    fn texts(&self) -> Vec<String> {
        self.iter().map(T::text).collect()
    }

    fn from_texts(texts: &[String]) -> Result<Self> {
        let parse = |text: &String| text.parse::<T>().map_err(Into::<Refusal>::into);
        texts.iter().map(parse).collect()
    }

    fn read_change<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        T::read_list(json)
    }
}
