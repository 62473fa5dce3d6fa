//! An image, scaled down if it is more than a model takes in.

use std::io::Cursor;

use common::MAX_IMAGE_BYTES;
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use toolcell_sdk::prelude::*;

/// Providers scale a longer side down to about this anyway.
const LONGEST_SIDE: u32 = 1568;
/// What the pixels may take of the default `memory` limit. It holds a photograph of 50 million.
const MAX_DECODED_BYTES: u64 = 160 << 20;
const JPEG_QUALITY: u8 = 85;
const DAMAGED: &str = "the image is damaged";

pub fn read(bytes: Vec<u8>) -> Result<Content> {
    let format = image::guess_format(&bytes)?;
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    // The check below says more than the library's own.
    reader.no_limits();
    let mut decoder = reader.into_decoder().context(DAMAGED)?;
    let (width, height) = decoder.dimensions();
    if decoder.total_bytes() > MAX_DECODED_BYTES {
        bail!(
            "the image is too large to scale: its {width} by {height} pixels would take more than {MAX_DECODED_BYTES} bytes"
        );
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    // Even one that is passed on as it is gets decoded, since a provider refuses a whole request for a damaged image.
    let mut image = DynamicImage::from_decoder(decoder).context(DAMAGED)?;
    let fits = width.max(height) <= LONGEST_SIDE;
    if fits && bytes.len() <= MAX_IMAGE_BYTES && orientation == Orientation::NoTransforms {
        return Ok(Image::new(bytes, format.to_mime_type()).into());
    }
    if !fits {
        image = image.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
    }
    image.apply_orientation(orientation);
    let note = format!(
        "[The image has {width} by {height} pixels, and is shown at {} by {}.]",
        image.width(),
        image.height()
    );
    Ok(Content::new().text(note).image(encode(image, format)?))
}

/// A drawing stays a PNG, which keeps its text sharp, unless that is too large.
fn encode(image: DynamicImage, original: ImageFormat) -> Result<Image> {
    let mut bytes = Vec::new();
    if original != ImageFormat::Jpeg {
        image.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_IMAGE_BYTES {
            return Ok(Image::new(bytes, "image/png"));
        }
        bytes.clear();
    }
    image
        .into_rgb8()
        .write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY))?;
    Ok(Image::new(bytes, "image/jpeg"))
}
