package entity

import (
	"crypto/md5" //nolint:gosec // devices choose the checksum
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"hash"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/twmb/murmur3"
)

// checksums are ThingsBoard's. It writes those that are numbers with the lowest byte of each word first.
var checksums = map[string]struct {
	start     func() hash.Hash
	wordBytes int
}{
	"MD5":         {md5.New, 1},
	"SHA256":      {sha256.New, 1},
	"SHA384":      {sha512.New384, 1},
	"SHA512":      {sha512.New, 1},
	"CRC32":       {func() hash.Hash { return crc32.NewIEEE() }, 4},
	"MURMUR3_32":  {func() hash.Hash { return murmur3.New32() }, 4},
	"MURMUR3_128": {func() hash.Hash { return murmur3.New128() }, 8},
}

var checkChecksumAlgorithm = oneOf(slices.Sorted(maps.Keys(checksums))...)

func checksumOf(algorithm string, content io.Reader) (string, error) {
	digest := checksums[algorithm].start()
	if _, err := io.CopyBuffer(digest, content, make([]byte, otaBatchBytes)); err != nil {
		return "", err
	}
	sum := digest.Sum(nil)
	for word := range slices.Chunk(sum, checksums[algorithm].wordBytes) {
		slices.Reverse(word)
	}
	return hex.EncodeToString(sum), nil
}
