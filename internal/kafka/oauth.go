package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"cdc-relay/internal/config"
)

const (
	tokenTimeout = 10 * time.Second
	// A token may have been revoked, or may not say when it expires.
	longestTokenReuse = time.Minute
)

type tokenRequest struct{ url, client, secret, scope string }

type issuedToken struct {
	*oauth2.Token
	renewAt time.Time
}

// tokens maps a tokenRequest to its issuedToken, so that connections share one.
var tokens sync.Map

// tokenProvider gets tokens by the client credentials grant.
type tokenProvider struct{ config.Security }

// Token serves both the first authentication of a connection and later ones.
func (p tokenProvider) Token() (*sarama.AccessToken, error) {
	token, err := p.token(context.Background())
	if err != nil {
		return nil, err
	}
	extensions := map[string]string{}
	for _, extension := range p.KafkaOAuthExtension {
		name, value, _ := strings.Cut(extension, "=")
		extensions[name] = value
	}
	return &sarama.AccessToken{Token: token.AccessToken, Extensions: extensions}, nil
}

func (p tokenProvider) token(ctx context.Context) (*oauth2.Token, error) {
	secret, err := p.ReadKafkaPassword()
	if err != nil {
		return nil, err
	}
	request := tokenRequest{p.KafkaOAuthURL, p.KafkaUser, secret, p.KafkaOAuthScope}
	cached, _ := tokens.Load(request)
	last, _ := cached.(issuedToken)
	if time.Now().Before(last.renewAt) {
		return last.Token, nil
	}
	token, err := p.fetch(ctx, request)
	if err != nil {
		if !last.Valid() {
			return nil, fmt.Errorf("get an OAuth token: %w", err)
		}
		token = last.Token // outlives an outage of the issuer
	}
	reuse := longestTokenReuse
	if !token.Expiry.IsZero() {
		reuse = min(reuse, time.Until(token.Expiry)/2)
	}
	tokens.Store(request, issuedToken{token, time.Now().Add(reuse)})
	return token, nil
}

func (p tokenProvider) fetch(ctx context.Context, request tokenRequest) (*oauth2.Token, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if err := addAuthorities(roots, p.Security); err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
		// A redirect could take the secret to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, client), tokenTimeout)
	defer cancel()
	grant := clientcredentials.Config{TokenURL: request.url, ClientID: request.client, ClientSecret: request.secret, Scopes: strings.Fields(request.scope)}
	token, err := grant.Token(ctx)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer may quote the request.
		status := refusal.Response.StatusCode
		err = fmt.Errorf("%s answered %d %q to client %q", request.url, status, refusal.ErrorCode, request.client)
		if status == http.StatusBadRequest || status == http.StatusUnauthorized {
			err = fmt.Errorf("%w: %w", ErrCredentials, err)
		}
	}
	return token, err
}
