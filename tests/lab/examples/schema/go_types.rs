//! Reads the types that a Go program keeps for reflection, from a 64-bit ELF file.

use object::{Object, ObjectSection};

// Offsets in the runtime's descriptor of a type.
const FLAGS: u64 = 20;
const KIND: u64 = 23;
const NAME: u64 = 40;
const DETAILS: u64 = 48;
const FIELD_SIZE: u64 = 24;

pub struct Program<'a> {
    /// The section that holds the descriptors, and its address.
    types: &'a [u8],
    start: u64,
    links: &'a [u8],
    /// Go 1.17 changed how the length of a name is written.
    has_varint_names: bool,
}

/// The address of a descriptor.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(u64);

pub enum Kind {
    Bool,
    Byte,
    Int32,
    Int64,
    Float64,
    String,
    Interface,
    Pointer(Type),
    Slice(Type),
    Map(Type),
    Struct(Vec<Field>),
    Other,
}

pub struct Field {
    pub of: Type,
    tags: String,
}

impl Field {
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.split_once(&format!("{key}:\""))?.1.split('"').next()
    }
}

impl<'a> Program<'a> {
    pub fn read(file: &'a [u8]) -> Self {
        let elf = object::File::parse(file).expect("an ELF file");
        let section = |name| elf.section_by_name(name);
        let (types, links) = match section(".data.rel.ro.typelink") {
            Some(links) => (section(".data.rel.ro"), links),
            None => (section(".rodata"), section(".typelink").expect("a Go program")),
        };
        let types = types.expect("a section of types");
        let (start, types, links) = (types.address(), types.data().unwrap(), links.data().unwrap());
        let mut program = Self { types, start, links, has_varint_names: true };
        // The old form starts with the high byte of a length, which is zero for a short name.
        let first = program.linked().next().expect("a type");
        program.has_varint_names = program.at(start + program.u32(first.0 + NAME))[1] != 0;
        program
    }

    /// The unnamed types, among which is a pointer to each named type that has methods.
    pub fn linked(&self) -> impl Iterator<Item = Type> {
        self.links.as_chunks().0.iter().map(|offset| Type(self.start + u64::from(u32::from_le_bytes(*offset))))
    }

    pub fn kind(&self, Type(address): Type) -> Kind {
        let detail = |index: u64| self.u64(address + DETAILS + 8 * index);
        match self.kind_number(address) {
            1 => Kind::Bool,
            5 => Kind::Int32,
            6 => Kind::Int64,
            8 => Kind::Byte,
            14 => Kind::Float64,
            20 => Kind::Interface,
            21 => Kind::Map(Type(detail(1))),
            22 => Kind::Pointer(Type(detail(0))),
            23 => Kind::Slice(Type(detail(0))),
            24 => Kind::String,
            25 => Kind::Struct((0..detail(2)).map(|index| self.field(detail(1) + FIELD_SIZE * index)).collect()),
            _ => Kind::Other,
        }
    }

    /// The import path and the name of a named struct or slice.
    pub fn name(&self, Type(address): Type) -> Option<(String, String)> {
        let is_named = self.at(address + FLAGS)[0] & 1 == 1;
        let details_len = match self.kind_number(address) {
            23 if is_named => 8,
            25 if is_named => 32,
            _ => return None,
        };
        let text_at = |offset| self.text(&mut &self.at(self.start + self.u32(offset))[1..]);
        let name = text_at(address + NAME).split_once('.')?.1.to_owned();
        Some((text_at(address + DETAILS + details_len), name))
    }

    fn field(&self, address: u64) -> Field {
        let (flags, mut rest) = self.at(self.u64(address)).split_first().expect("a name");
        let _name = self.text(&mut rest);
        let tags = if flags & 2 == 0 { String::new() } else { self.text(&mut rest) };
        Field { of: Type(self.u64(address + 8)), tags }
    }

    fn text(&self, bytes: &mut &[u8]) -> String {
        let mut next = || usize::from(*bytes.split_off_first().expect("a length"));
        let len = match next() {
            high if !self.has_varint_names => high << 8 | next(),
            low @ 0x80.. => low & 0x7f | next() << 7,
            len => len,
        };
        String::from_utf8_lossy(bytes.split_off(..len).expect("a text")).into()
    }

    fn kind_number(&self, address: u64) -> u8 {
        self.at(address + KIND)[0] & 0x1f
    }

    fn u32(&self, address: u64) -> u64 {
        u32::from_le_bytes(*self.at(address).first_chunk().expect("4 bytes")).into()
    }

    fn u64(&self, address: u64) -> u64 {
        u64::from_le_bytes(*self.at(address).first_chunk().expect("8 bytes"))
    }

    fn at(&self, address: u64) -> &'a [u8] {
        &self.types[(address - self.start) as usize..]
    }
}
