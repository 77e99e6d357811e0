//! A reader of Avro container files that finds fields by their Iceberg field ids.
//!
//! The `iceberg` crate resolves manifest fields by name. Writers escape the names of partition fields, each in its own
//! way, and a name that does not match reads as a null partition: a wrong answer.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;

use serde_json::Value as Json;

/// Why the file cannot be read.
pub(super) type Damage = Cow<'static, str>;

const TRUNCATED: Damage = Cow::Borrowed("it ends too early");
const MAX_BLOCK_SIZE: u64 = 1 << 30;
/// Of a type that is used again by its name. Such types could else nest without end, or double at each level.
const MAX_NAMED_PARTS: usize = 64;

#[derive(Clone)]
enum Schema {
    Null,
    Boolean,
    Long,
    Float,
    Double,
    Bytes,
    Fixed(usize),
    Array(Rc<Schema>),
    Map(Rc<Schema>),
    /// An array of records with a key and a value, which is how Iceberg writes a map whose keys are not text.
    Pairs(Rc<[Schema; 2]>),
    /// Read past, and given as null.
    Skipped(Rc<Schema>),
    Union(Rc<[Schema]>),
    Record(Rc<[Field]>),
}

impl Schema {
    fn parts(&self) -> usize {
        1 + match self {
            Self::Array(inner) | Self::Map(inner) | Self::Skipped(inner) => inner.parts(),
            Self::Pairs(pair) => pair.iter().map(Self::parts).sum(),
            Self::Union(branches) => branches.iter().map(Self::parts).sum(),
            Self::Record(fields) => fields.iter().map(|field| field.schema.parts()).sum(),
            _ => 0,
        }
    }
}

pub(super) struct Field {
    id: Option<i64>,
    name: String,
    schema: Schema,
}

pub(super) enum Datum<'a> {
    Null,
    Long(i64),
    Double(f64),
    Bytes(&'a [u8]),
    Array(Vec<Datum<'a>>),
    Record(&'a [Field], Vec<Datum<'a>>),
}

impl<'a> Datum<'a> {
    /// A record's field; by name only where the writer gave no ids.
    pub fn find(&self, id: i32, name: &str) -> Option<&Self> {
        let Self::Record(fields, values) = self else { return None };
        values.get(fields.iter().position(|field| field.id.map_or(field.name == name, |own| own == i64::from(id)))?)
    }

    pub fn field(&self, id: i32, name: &str) -> &Self {
        self.find(id, name).unwrap_or(&Datum::Null)
    }

    /// An array's items, a record's values, or keys and values in turn.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) | Self::Record(_, items) => items,
            _ => &[],
        }
    }

    pub fn long(&self) -> Option<i64> {
        if let Self::Long(long) = self { Some(*long) } else { None }
    }

    pub fn number<T: TryFrom<i64>>(&self) -> Option<T> {
        self.long()?.try_into().ok()
    }

    pub fn bytes(&self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub fn text(&self) -> Option<&'a str> {
        std::str::from_utf8(self.bytes()?).ok()
    }
}

/// The fields with the `skipped` ids read as null.
pub(super) fn for_each_record(
    file: &[u8],
    skipped: &[i64],
    mut visit: impl FnMut(&Datum<'_>) -> Result<(), Damage>,
) -> Result<(), Damage> {
    let mut input = Input(file.strip_prefix(b"Obj\x01").ok_or("it is not an Avro file")?);
    let mut header = HashMap::new();
    input.blocks(|input| {
        header.insert(input.bytes()?, input.bytes()?);
        Ok(())
    })?;
    let schema = header.get(&b"avro.schema"[..]).and_then(|json| serde_json::from_slice(json).ok());
    let schema = schema.and_then(|json| parse_schema(&json, skipped, &mut HashMap::new()));
    let schema = schema.ok_or("its schema is invalid")?;
    let codec = header.get(&b"avro.codec"[..]).copied().unwrap_or(b"null");
    let marker = input.take(16)?;
    while !input.0.is_empty() {
        let count = input.length()?;
        let block = decompress(input.bytes()?, codec)?;
        if input.take(16)? != marker || count > block.len() {
            return Err("a block is damaged".into());
        }
        let mut records = Input(&block);
        (0..count).try_for_each(|_| visit(&records.datum(&schema)?))?;
        if !records.0.is_empty() {
            return Err("a block holds more than its records".into());
        }
    }
    Ok(())
}

fn decompress<'a>(block: &'a [u8], codec: &[u8]) -> Result<Cow<'a, [u8]>, Damage> {
    let mut plain = Vec::new();
    let done = match codec {
        b"null" => return Ok(block.into()),
        b"deflate" => flate2::read::DeflateDecoder::new(block).take(MAX_BLOCK_SIZE).read_to_end(&mut plain),
        b"zstandard" => {
            zstd::Decoder::new(block).and_then(|decoder| decoder.take(MAX_BLOCK_SIZE).read_to_end(&mut plain))
        }
        b"snappy" => {
            let (data, checksum) = block.split_last_chunk::<4>().ok_or(TRUNCATED)?;
            let fits = snap::raw::decompress_len(data).is_ok_and(|length| length as u64 <= MAX_BLOCK_SIZE);
            let plain = fits.then(|| snap::raw::Decoder::new().decompress_vec(data).ok()).flatten();
            let plain = plain.filter(|plain| crc32fast::hash(plain) == u32::from_be_bytes(*checksum));
            return Ok(plain.ok_or("a block is damaged")?.into());
        }
        other => return Err(format!("its codec {} is not supported", String::from_utf8_lossy(other)).into()),
    };
    done.map(|_| plain.into()).map_err(|error| error.to_string().into())
}

fn parse_schema(json: &Json, skipped: &[i64], named: &mut HashMap<String, Schema>) -> Option<Schema> {
    if let Json::Array(branches) = json {
        return Some(Schema::Union(
            branches.iter().map(|branch| parse_schema(branch, skipped, named)).collect::<Option<_>>()?,
        ));
    }
    let Some(kind) = json.as_str().or(json["type"].as_str()) else {
        return parse_schema(json.get("type")?, skipped, named);
    };
    let schema = match kind {
        "null" => Schema::Null,
        "boolean" => Schema::Boolean,
        "int" | "long" | "enum" => Schema::Long,
        "float" => Schema::Float,
        "double" => Schema::Double,
        "bytes" | "string" => Schema::Bytes,
        "fixed" => Schema::Fixed(json["size"].as_u64()?.try_into().ok()?),
        "array" => match parse_schema(&json["items"], skipped, named)? {
            Schema::Record(fields) if fields.iter().map(|field| &*field.name).eq(["key", "value"]) => {
                Schema::Pairs(Rc::new([0, 1].map(|at| fields[at].schema.clone())))
            }
            item => Schema::Array(Rc::new(item)),
        },
        "map" => Schema::Map(Rc::new(parse_schema(&json["values"], skipped, named)?)),
        "record" => {
            let field = |field: &Json| {
                let (id, name) = (field["field-id"].as_i64(), field["name"].as_str()?.to_owned());
                let schema = parse_schema(&field["type"], skipped, named)?;
                let is_skipped = id.is_some_and(|id| skipped.contains(&id));
                Some(Field { id, name, schema: if is_skipped { Schema::Skipped(Rc::new(schema)) } else { schema } })
            };
            Schema::Record(json["fields"].as_array()?.iter().map(field).collect::<Option<_>>()?)
        }
        name => return named.get(name.rsplit('.').next()?).cloned(),
    };
    if let Some(name) = json["name"].as_str().filter(|_| schema.parts() <= MAX_NAMED_PARTS) {
        named.insert(name.rsplit('.').next()?.to_owned(), schema.clone());
    }
    Some(schema)
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], Damage> {
        self.0.split_off(..length).ok_or(TRUNCATED)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Damage> {
        self.take(N)?.try_into().map_err(|_| TRUNCATED)
    }

    fn long(&mut self) -> Result<i64, Damage> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(TRUNCATED)?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err("a number is too long".into())
    }

    fn length(&mut self) -> Result<usize, Damage> {
        self.long()?.try_into().map_err(|_| "a length is negative".into())
    }

    fn bytes(&mut self) -> Result<&'a [u8], Damage> {
        let length = self.length()?;
        self.take(length)
    }

    /// Reads the items of an array or a map.
    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), Damage>) -> Result<(), Damage> {
        loop {
            let count = self.long()?;
            if count < 0 {
                self.long()?;
            }
            match count.unsigned_abs() {
                0 => return Ok(()),
                count if count > self.0.len() as u64 => return Err(TRUNCATED),
                count => (0..count).try_for_each(|_| item(self))?,
            }
        }
    }

    fn branch(&mut self, branches: &'a [Schema]) -> Result<&'a Schema, Damage> {
        Ok(branches.get(self.length()?).ok_or("a union has no such branch")?)
    }

    /// Allocates nothing for the statistics, which are most of a manifest.
    fn skip(&mut self, schema: &'a Schema) -> Result<(), Damage> {
        match schema {
            Schema::Union(branches) => self.branch(branches).and_then(|branch| self.skip(branch)),
            Schema::Pairs(pair) => match &**pair {
                [Schema::Long, Schema::Long] => self.blocks(|input| input.long().and_then(|_| input.long()).map(drop)),
                [Schema::Long, Schema::Bytes] => {
                    self.blocks(|input| input.long().and_then(|_| input.bytes()).map(drop))
                }
                _ => self.datum(schema).map(drop),
            },
            _ => self.datum(schema).map(drop),
        }
    }

    fn datum(&mut self, schema: &'a Schema) -> Result<Datum<'a>, Damage> {
        Ok(match schema {
            Schema::Null => Datum::Null,
            Schema::Boolean => Datum::Long(self.array::<1>()?[0].into()),
            Schema::Long => Datum::Long(self.long()?),
            Schema::Float => Datum::Double(f32::from_le_bytes(self.array()?).into()),
            Schema::Double => Datum::Double(f64::from_le_bytes(self.array()?)),
            Schema::Bytes => Datum::Bytes(self.bytes()?),
            Schema::Fixed(length) => Datum::Bytes(self.take(*length)?),
            Schema::Array(item) | Schema::Map(item) => {
                let mut items = Vec::new();
                self.blocks(|input| {
                    if matches!(schema, Schema::Map(_)) {
                        input.bytes()?;
                    }
                    input.datum(item).map(|item| items.push(item))
                })?;
                Datum::Array(items)
            }
            Schema::Pairs(pair) => {
                let mut items = Vec::with_capacity(32);
                self.blocks(|input| pair.iter().try_for_each(|part| input.datum(part).map(|it| items.push(it))))?;
                Datum::Array(items)
            }
            Schema::Skipped(inner) => self.skip(inner).map(|()| Datum::Null)?,
            Schema::Union(branches) => {
                let branch = self.branch(branches)?;
                self.datum(branch)?
            }
            Schema::Record(fields) => {
                let mut values = Vec::with_capacity(fields.len());
                for field in fields.iter() {
                    values.push(self.datum(&field.schema)?);
                }
                Datum::Record(fields, values)
            }
        })
    }
}
