package access

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"weir/internal/fault"
)

// AuthenticateHTTP identifies a request by its bearer token. With none it is anonymous only if it is plainly local:
// browsers and proxies connect from loopback too, on behalf of strangers.
func (g *Guard) AuthenticateHTTP(r *http.Request) (Identity, error) {
	if offered := r.Header.Values("Authorization"); len(offered) > 0 {
		scheme, token, _ := strings.Cut(offered[0], " ")
		if len(offered) > 1 || !strings.EqualFold(scheme, "Bearer") {
			return Identity{}, g.refuse(wrongToken, fault.Unauthenticated.Errorf(`send one Authorization header, as "Bearer TOKEN"`))
		}
		return g.checkToken(strings.TrimSpace(token))
	}
	if because := whyNotLocal(r); because != "" {
		return Identity{}, g.needsToken(because)
	}
	return Identity{anonymous}, nil
}

func whyNotLocal(r *http.Request) string {
	switch {
	case !IsLoopback(r.RemoteAddr):
		return fromElsewhere
	case !isLoopbackHost((&url.URL{Host: r.Host}).Hostname()): // a stranger's domain can be made to resolve to loopback
		return "whose Host is not localhost or a loopback address"
	case isCrossOrigin(r):
		return "from another web origin"
	case isForwarded(r.Header):
		return "with a forwarding header"
	default:
		return ""
	}
}

// isCrossOrigin looks at Sec-Fetch-Site too, since a browser sends no Origin for a link, an image or a script.
func isCrossOrigin(r *http.Request) bool {
	own := "http://" + r.Host
	return slices.ContainsFunc(r.Header.Values("Origin"), func(origin string) bool { return !strings.EqualFold(origin, own) }) ||
		slices.ContainsFunc(r.Header.Values("Sec-Fetch-Site"), func(site string) bool { return site != "same-origin" && site != "none" })
}

func isForwarded(header http.Header) bool {
	for name := range header {
		switch name {
		case "Via", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip", "Cf-Connecting-Ip":
			return true
		}
		if strings.Contains(name, "Forwarded") {
			return true
		}
	}
	return false
}
