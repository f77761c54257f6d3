package mediastore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"math/rand/v2"
)

// The samples are real files, which any viewer opens. Each seed gives other bytes.

// Picture draws a bar chart as a PNG of 240 by 160 pixels.
func Picture(seed uint64) []byte {
	const width, height, bar = 240, 160, 20
	random := rand.New(rand.NewPCG(seed, 0))
	ink := color.RGBA{R: uint8(random.IntN(200)), G: uint8(random.IntN(200)), B: uint8(random.IntN(200)), A: 255}
	picture := image.NewPaletted(image.Rect(0, 0, width, height), color.Palette{color.White, ink})
	for left := bar / 4; left < width; left += bar {
		for y := random.IntN(height); y < height; y++ {
			for x := left; x < left+bar/2; x++ {
				picture.SetColorIndex(x, y, 1)
			}
		}
	}
	var encoded bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, picture) // A buffer takes every write.
	return encoded.Bytes()
}

// Tone is half a second of one note, as a WAV.
func Tone(seed uint64) []byte {
	const perSecond, samples = 8000, 4000
	pitch := 220 + 660*rand.New(rand.NewPCG(seed, 0)).Float64()
	wave := binary.LittleEndian.AppendUint32([]byte("RIFF"), 36+samples)
	// PCM, one channel, 8,000 samples and bytes a second, 8 bits each.
	wave = append(wave, "WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x40\x1f\x00\x00\x01\x00\x08\x00data"...)
	wave = binary.LittleEndian.AppendUint32(wave, samples)
	for i := range samples {
		wave = append(wave, byte(128+60*math.Sin(2*math.Pi*pitch*float64(i)/perSecond)))
	}
	return wave
}

// Clip is a second of fading grey, as uncompressed YUV4MPEG video.
func Clip(seed uint64) []byte {
	const side, frames = 16, 10
	clip := fmt.Appendf(nil, "YUV4MPEG2 W%d H%[1]d F%d:1 Ip A1:1 Cmono XSEED=%d\n", side, frames, seed)
	for frame := range frames {
		clip = append(clip, "FRAME\n"...)
		clip = append(clip, bytes.Repeat([]byte{byte(20 * frame)}, side*side)...)
	}
	return clip
}

// Document is a table of figures, as CSV.
func Document(seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	table := []byte("月份,金额\n")
	for month := range 12 {
		table = fmt.Appendf(table, "%d,%d\n", month+1, random.IntN(1_000_000))
	}
	return table
}
