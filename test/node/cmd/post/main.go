// Command post lets a test's pod call a webhook, which busybox's wget cannot do.
// It posts JSON over HTTPS, and prints the response's status code and body.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "post:", err)
		os.Exit(1)
	}
}

func run() error {
	url := flag.String("url", "", "where to post")
	body := flag.String("body", "", "what to post")
	serverName := flag.String("server-name", "", "the name in the server's certificate")
	authority := flag.String("authority", "", "the authority of the server's certificate, as PEM")
	flag.Parse()

	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM([]byte(*authority)) {
		return errors.New("--authority has no certificate")
	}
	client := http.Client{
		Timeout:   time.Minute,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authorities, ServerName: *serverName}},
	}
	response, err := client.Post(*url, "application/json", strings.NewReader(*body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	fmt.Print(response.StatusCode, " ")
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}
