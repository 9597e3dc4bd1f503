package rest

import (
	"context"

	"github.com/millrace/millrace/internal/tenantconfig"
)

const configPath = "/api/config"

type applyConfigInput struct {
	tenantconfig.Options
	Body tenantconfig.Files
}

func (s *server) configRoutes() {
	handle(s, get(configPath, tenantAdmins, "Read the tenant's profiles, rules and dashboards as YAML files"),
		func(ctx context.Context, _ *none) (tenantconfig.Files, error) {
			return s.Config.Export(ctx, callerOf(ctx))
		})
	handle(s, post(configPath, tenantAdmins, "Make the tenant match such files"),
		func(ctx context.Context, in *applyConfigInput) ([]tenantconfig.Difference, error) {
			return s.Config.Apply(ctx, callerOf(ctx), in.Body, in.Options)
		})
}
