//! Reading any part of a member that can only be unpacked from its start, in little memory.
//!
//! The latest bytes are kept, so a short step back is free. A longer one unpacks the member again.

use std::cell::Cell;
use std::io;
use std::io::Read;
use std::ops::Range;

use object::pod;
use object::pod::Pod;

use super::library::Flaw;
use crate::packaging::archive::Open;

/// How far back is always free.
const KEPT_BYTES: usize = 1 << 20;
/// An ELF file's section table is the largest thing that is read at once.
const LONGEST_READ: u64 = 1 << 20;
const STEP_BYTES: u64 = 128 << 10;
const PAGE_BYTES: u64 = 4 << 10;
/// A real library needs three at most.
const MOST_PASSES: u32 = 6;

pub struct Source<'a, 'b> {
    open: &'b Open<'a>,
    /// The member's size, as the archive declares it.
    pub size: u64,
    /// How much more may be unpacked, of all members together.
    allowance: &'b Cell<u64>,
    reader: Box<dyn Read + 'a>,
    passes: u32,
    kept: Vec<u8>,
    /// Where `kept` begins.
    kept_from: u64,
}

impl<'a, 'b> Source<'a, 'b> {
    pub fn new(open: &'b Open<'a>, size: u64, allowance: &'b Cell<u64>) -> Result<Self, Flaw> {
        Ok(Self {
            open,
            size,
            allowance,
            reader: open()?,
            passes: 1,
            kept: Vec::new(),
            kept_from: 0,
        })
    }

    /// Where a part ends, if that is within the member.
    pub fn end_of(&self, offset: u64, length: u64) -> Result<u64, Flaw> {
        offset
            .checked_add(length)
            .filter(|end| *end <= self.size)
            .ok_or_else(cut_short)
    }

    pub fn bytes(&mut self, offset: u64, length: u64) -> Result<&[u8], Flaw> {
        let end = self.end_of(offset, length)?;
        if length > LONGEST_READ {
            return Err(Flaw::beyond_reader("one of its tables is too large"));
        }
        if offset < self.kept_from {
            self.start_again()?;
        }
        while let position = self.kept_from + self.kept.len() as u64
            && position < end
        {
            let behind = (offset.min(position) - self.kept_from) as usize;
            if behind >= 2 * KEPT_BYTES {
                self.kept.drain(..behind - KEPT_BYTES);
                self.kept_from += (behind - KEPT_BYTES) as u64;
            }
            self.unpack((end - position).min(STEP_BYTES))?;
        }
        Ok(&self.kept[(offset - self.kept_from) as usize..][..length as usize])
    }

    /// As many of `length` bytes as there are.
    pub fn up_to(&mut self, offset: u64, length: u64) -> Result<&[u8], Flaw> {
        self.bytes(offset, length.min(self.size.saturating_sub(offset)))
    }

    pub fn table<T: Pod>(&mut self, offset: u64, count: u64) -> Result<Vec<T>, Flaw> {
        let bytes = self.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
        Ok(pod::slice_from_all_bytes(bytes)
            .map_err(|()| cut_short())?
            .to_vec())
    }

    /// The text up to the next NUL.
    pub fn name(&mut self, offset: u64, longest: usize) -> Result<String, Flaw> {
        let bytes = self.up_to(offset, longest as u64 + 1)?;
        let name = object::Bytes(bytes)
            .read_string()
            .map_err(|()| Flaw::new("a name in it has no end"))?;
        Ok(String::from_utf8_lossy(name).into_owned())
    }

    /// The first byte in `range` that is not padding.
    pub fn skip_zeros(&mut self, mut range: Range<u64>) -> Result<Option<u64>, Flaw> {
        while !range.is_empty() {
            let bytes = self.bytes(range.start, (range.end - range.start).min(PAGE_BYTES))?;
            match bytes.iter().position(|byte| *byte != 0) {
                Some(at) => return Ok(Some(range.start + at as u64)),
                None => range.start += bytes.len() as u64,
            }
        }
        Ok(None)
    }

    /// Counts work as so many unpacked bytes.
    pub fn spend(&self, bytes: u64) -> Result<(), Flaw> {
        let left = self.allowance.get().checked_sub(bytes);
        self.allowance.set(left.unwrap_or(0));
        left.map(drop)
            .ok_or_else(|| Flaw::beyond_reader("the wheel unpacks to more than may be read"))
    }

    fn unpack(&mut self, length: u64) -> Result<(), Flaw> {
        self.spend(length)?;
        let start = self.kept.len();
        self.kept.resize(start + length as usize, 0);
        let outcome = self.reader.read_exact(&mut self.kept[start..]);
        outcome.map_err(|error| {
            if error.kind() == io::ErrorKind::UnexpectedEof {
                cut_short()
            } else {
                error.into()
            }
        })
    }

    fn start_again(&mut self) -> Result<(), Flaw> {
        self.passes += 1;
        if self.passes > MOST_PASSES {
            return Err(Flaw::beyond_reader(
                "its tables point back and forth too often",
            ));
        }
        // The old one goes first, since a decompressor may be large.
        self.reader = Box::new(io::empty());
        self.reader = (self.open)()?;
        self.kept_from = 0;
        self.kept.clear();
        Ok(())
    }
}

pub(super) fn cut_short() -> Flaw {
    Flaw::new("it is cut short, or points past its end")
}

/// The little-endian number of `N` bytes at `at`.
pub(super) fn number<const N: usize>(bytes: &[u8], at: usize) -> Result<u64, Flaw> {
    let mut padded = [0; 8];
    padded[..N].copy_from_slice(bytes.get(at..at + N).ok_or_else(cut_short)?);
    Ok(u64::from_le_bytes(padded))
}
