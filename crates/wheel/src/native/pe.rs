//! Windows' libraries and programs.

use object::pe::{ImageDelayloadDescriptor, ImageDosHeader, ImageImportDescriptor};
use object::pod::Pod;
use object::read::pe::{ImageNtHeaders, SectionTable};
use object::{LittleEndian as LE, pe, pod};

use super::library::{Flaw, Format, LONGEST_NAME, Library, MOST_NEEDS};
use super::source::{Source, cut_short};
use super::{amd, nvidia};

/// Holds the headers and the section table.
pub const HEAD_BYTES: u64 = 16 << 10;

/// Reads a library or program. Returns None for one that runs on any processor, as .NET assemblies do, or on one that
/// no wheel is for.
pub fn read<Pe: ImageNtHeaders>(source: &mut Source) -> Result<Option<Library>, Flaw> {
    let head = source.up_to(0, HEAD_BYTES)?.to_vec();
    let mut offset = ImageDosHeader::parse(&*head)?.nt_headers_offset().into();
    let (headers, directories) = Pe::parse(&*head, &mut offset)?;
    let sections = headers.sections(&*head, offset)?;
    let address_of = |directory| {
        directories
            .get(directory)
            .map(|entry| entry.virtual_address.get(LE))
    };
    let machine = match headers.file_header().machine.get(LE) {
        _ if address_of(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).is_some() => return Ok(None),
        pe::IMAGE_FILE_MACHINE_AMD64 => "x86_64",
        pe::IMAGE_FILE_MACHINE_I386 => "i686",
        pe::IMAGE_FILE_MACHINE_ARM64 => "aarch64",
        _ => return Ok(None),
    };
    let is_program = !headers
        .file_header()
        .characteristics
        .get(LE)
        .contains(pe::IMAGE_FILE_DLL);
    let mut library = Library {
        format: Format::Pe,
        machines: vec![machine.into()],
        is_program,
        ..Library::default()
    };

    let imports = address_of(pe::IMAGE_DIRECTORY_ENTRY_IMPORT);
    let delayed = address_of(pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT);
    let mut names = name_offsets(
        source,
        &sections,
        imports,
        |import: &ImageImportDescriptor| import.name.get(LE),
    )?;
    names.extend(name_offsets(
        source,
        &sections,
        delayed,
        |import: &ImageDelayloadDescriptor| import.dll_name_rva.get(LE),
    )?);
    names.sort_unstable();
    for offset in names {
        library.needs.push(source.name(offset, LONGEST_NAME)?);
    }
    // A section's name has room for eight characters.
    let section = |name: &[u8; 8]| {
        let range = sections
            .iter()
            .find(|section| section.name == *name)
            .map(|section| section.pe_file_range());
        let (offset, size) = range.unwrap_or_default();
        source
            .end_of(offset.into(), size.into())
            .map(|end| offset.into()..end)
    };
    let for_nvidia = section(b".nv_fatb")?;
    let for_amd = section(b".hip_fat")?;
    nvidia::read(source, for_nvidia, &mut library)?;
    amd::read(source, for_amd, &mut library.kernels)?;
    Ok(Some(library))
}

/// Where in the file the names are that a table of imports points to.
fn name_offsets<Import: Pod>(
    source: &mut Source,
    sections: &SectionTable,
    table_address: Option<u32>,
    name_address: impl Fn(&Import) -> u32,
) -> Result<Vec<u64>, Flaw> {
    let Some(table_address) = table_address else {
        return Ok(Vec::new());
    };
    let offset_of = |address| {
        sections
            .pe_file_range_at(address)
            .map(|(offset, _)| u64::from(offset))
            .ok_or_else(cut_short)
    };
    let table = source.up_to(
        offset_of(table_address)?,
        (MOST_NEEDS * size_of::<Import>()) as u64,
    )?;
    let (imports, _) = pod::slice_from_bytes(table, table.len() / size_of::<Import>())
        .map_err(|()| cut_short())?;
    imports
        .iter()
        .map(name_address)
        .take_while(|address| *address != 0)
        .map(offset_of)
        .collect()
}
