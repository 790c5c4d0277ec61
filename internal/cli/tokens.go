package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
)

func tokenCommands() []*cobra.Command {
	token := &cobra.Command{Use: "token", Short: "Make, list or revoke users' tokens"}
	token.AddCommand(createTokenCommand(), listTokensCommand(), revokeTokenCommand())
	return []*cobra.Command{token}
}

func createTokenCommand() *cobra.Command {
	var role string
	command := &cobra.Command{
		Use:   "create USER",
		Short: "Make a token and print its secret, which is not kept",
		Args:  cobra.ExactArgs(1),
		RunE: online(askStore, func(command *cobra.Command, args []string, client *api.Client) error {
			token, err := api.CreateToken.Call(command.Context(), client, api.TokenInput{Body: api.TokenRequest{User: args[0], Role: api.Role(role)}})
			if err != nil {
				return err
			}
			return show(command, token, func(w io.Writer) { fmt.Fprintln(w, token.Secret) })
		}),
	}
	command.Flags().StringVar(&role, "role", string(api.User), "viewer, user or operator")
	return command
}

func listTokensCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List tokens",
		Args:  cobra.NoArgs,
		RunE: online(askStore, func(command *cobra.Command, _ []string, client *api.Client) error {
			list, err := api.ListTokens.Call(command.Context(), client, api.None{})
			if err != nil {
				return err
			}
			return show(command, list, func(w io.Writer) {
				table := newTable(w, "id", "user", "role", "made")
				for _, token := range list.Tokens {
					table.AppendRow([]any{token.ID, token.User, token.Role, formatAge(token.CreatedAt)})
				}
				table.Render()
			})
		}),
	}
}

func revokeTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "Revoke a token at once",
		Args:  cobra.ExactArgs(1),
		RunE: online(askStore, func(command *cobra.Command, args []string, client *api.Client) error {
			done, err := api.RevokeToken.Call(command.Context(), client, api.TokenPath{ID: args[0]})
			if err != nil {
				return err
			}
			return show(command, done, func(w io.Writer) { fmt.Fprintln(w, "Revoked.") })
		}),
	}
}
