// Package certs provides the gateway's TLS certificates.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"tailscale.com/atomicfile"

	"github.com/nodegate/nodegate/frames"
)

// Load returns the certificate in certPath and keyPath. If those are empty it
// returns the one in ownPath, which it generates the first time and then keeps
// for good, because clients cannot forget a pin.
func Load(certPath, keyPath, ownPath string) (tls.Certificate, error) {
	if certPath == "" {
		certPath, keyPath = ownPath, ownPath
		if _, err := os.Stat(ownPath); errors.Is(err, fs.ErrNotExist) {
			if err := generate(ownPath); err != nil {
				return tls.Certificate{}, fmt.Errorf("cannot create the TLS certificate %s: %w", ownPath, err)
			}
		}
	}
	certificate, err := tls.LoadX509KeyPair(certPath, keyPath)
	if err != nil {
		return certificate, fmt.Errorf("cannot load the TLS certificate %s: %w", certPath, err)
	}
	return certificate, nil
}

// Fingerprint returns what clients pin.
func Fingerprint(certificate tls.Certificate) string {
	return frames.Fingerprint(certificate.Certificate[0])
}

// Config returns a server's TLS settings. Sessions are not resumed, so that a
// client sees the certificate every time.
func Config(certificate tls.Certificate) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
}

// Encode returns a certificate and its key as one file, so that a crash cannot
// leave one without the other.
func Encode(certificate tls.Certificate) (file []byte, err error) {
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	for _, der := range certificate.Certificate {
		file = append(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return append(file, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), err
}

const ownName = "nodegate"

// Generated reports whether nodegate made the certificate.
func Generated(certificate tls.Certificate) bool {
	return certificate.Leaf.Subject.CommonName == ownName
}

func generate(path string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	// The dates do not come from the clock, which on a Pi may be anything.
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: ownName},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	file, err := Encode(tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key})
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	return atomicfile.WriteFile(path, file, 0o600)
}
