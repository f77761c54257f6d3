// Package console serves the web console: pages that hold no data, and call the API for it.
package console

import (
	"embed"
	"path"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/web"
)

//go:embed assets
var assets embed.FS

// policy lets the page run only its own files, and makes the browser refuse
// any attempt to turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Mount adds the console's routes.
func Mount(server *web.App) {
	server.Router.Get("/", func(c *fiber.Ctx) error { return c.Redirect("/console") })
	server.Router.Get("/console/*", sendAsset)
}

func sendAsset(c *fiber.Ctx) error {
	name := c.Params("*", "index.html")
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		return fiber.ErrNotFound
	}
	c.Set(fiber.HeaderContentSecurityPolicy, policy)
	c.Set(fiber.HeaderXContentTypeOptions, "nosniff")
	c.Set(fiber.HeaderReferrerPolicy, "no-referrer")
	// An upgrade must never mix old modules with new ones.
	c.Set(fiber.HeaderCacheControl, "no-cache")
	return c.Type(path.Ext(name), "utf-8").Send(content)
}
